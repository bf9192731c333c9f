"""Starting a process that imports the user's app, and the importing itself."""

import json
import os
import subprocess
import sys
import warnings
from collections.abc import Sequence

from stoker.runtime import logs
from stoker.runtime.registry import App, load_app
from stoker.settings import Settings


def launch_line(target: str, settings: Settings) -> bytes:
    """What a child needs to find the app. It holds the database URL, so it goes by pipe."""
    path = [os.path.abspath(entry) for entry in sys.path]  # noqa: PTH100 (links stay as they are)
    return json.dumps([target, path, dict(settings)]).encode() + b"\n"


def spawn(
    module: str, launch: bytes, descriptors: Sequence[int], **variables: str
) -> subprocess.Popen[bytes]:
    """Run a module in a new process group. Its standard input closes when this process ends."""
    # -P keeps files in the working directory from shadowing what Stoker itself imports.
    command = [sys.executable, "-P", "-m", module, *map(str, descriptors)]
    process = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        pass_fds=descriptors,
        start_new_session=True,
        bufsize=0,
        env=os.environ | variables,
    )
    assert process.stdin is not None
    process.stdin.write(launch)
    return process


def load_launched_app() -> tuple[str, App]:
    target, sys.path[:], given = json.loads(sys.stdin.buffer.readline())
    # The app may look at its command line, as a script would.
    del sys.argv[1:]
    settings = Settings.load(**given)
    with warnings.catch_warnings():
        # The parent has already shown this warning.
        warnings.filterwarnings("ignore", "No database URL is set")
        app = load_app(target)
    app.configure(settings)
    logs.configure(settings)
    return target, app
