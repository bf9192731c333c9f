"""Starting a process that imports the user's app, and the importing itself."""

import json
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from stoker.errors import ConfigurationError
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
    target, settings = read_launch_line()
    return target, load_with(target, settings)


def read_launch_line() -> tuple[str, Settings]:
    target, sys.path[:], given = json.loads(sys.stdin.buffer.readline())
    # The app may look at its command line, as a script would.
    del sys.argv[1:]
    return target, Settings.load(**given)


def load_with(target: str, settings: Settings) -> App:
    with refusing_green_threads(), warnings.catch_warnings():
        # The parent has already shown this warning.
        warnings.filterwarnings("ignore", "No database URL is set")
        app = load_app(target)
    app.configure(settings)
    logs.configure(settings)
    return app


@contextmanager
def refusing_green_threads(when: str = "while the app was imported") -> Iterator[None]:
    """Heartbeats and stops need real threads, which go on while another one is blocked."""
    _refuse_if_patched("before Stoker started")
    try:
        yield
    finally:
        # The patch can make the import itself fail, with an error that explains nothing.
        _refuse_if_patched(when)


def _refuse_if_patched(when: str) -> None:
    for library, module, record, name, call in (
        ("gevent", "gevent.monkey", "saved", "threading", "monkey.patch_all()"),
        ("eventlet", "eventlet.patcher", "already_patched", "thread", "monkey_patch()"),
    ):
        if name in getattr(sys.modules.get(module), record, ()):
            raise ConfigurationError(
                f"{library} patched Python's threads {when}, and a job server needs real ones. "
                f"Move {library}.{call} to your web app's entry point, or put it under "
                "`if not stoker.is_loading_app():`. To run many blocking jobs at once, give their "
                "task threaded=True."
            )
