"""Starting a process that imports the user's app, and the importing itself."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from stoker.errors import ConfigurationError
from stoker.runtime import context, logs
from stoker.runtime.loading import load_app
from stoker.runtime.registry import App
from stoker.settings import Settings

#: Each library's module, its record of what it has patched, and the call that does it.
_PATCHERS = (
    ("gevent.monkey", "saved", "gevent.monkey.patch_all()"),
    ("eventlet.patcher", "already_patched", "eventlet.monkey_patch()"),
)
#: A patch of only `socket`, `ssl` or `time` does no harm.
_NEEDED = {"os", "queue", "select", "selectors", "signal", "subprocess", "thread", "threading"}


def launch_line(target: str, settings: Settings | dict[str, Any]) -> bytes:
    """What a child needs to find the app. It holds the database URL, so it goes by pipe."""
    directory = context.process.directory_before_import
    # Links stay as they are.
    path = [os.path.abspath(entry or directory or "") for entry in sys.path]  # noqa: PTH100
    return json.dumps([target, path, dict(settings), *filter(None, [directory])]).encode() + b"\n"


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
    target, overrides = read_launch_line()
    return target, load_with(target, overrides)


def read_launch_line() -> tuple[str, dict[str, Any]]:
    target, sys.path[:], overrides, *directory = json.loads(sys.stdin.buffer.readline())
    if directory:
        # The import will change directory again, perhaps by a relative path.
        os.chdir(directory[0])
    # The app may look at its command line, as a script would.
    del sys.argv[1:]
    return target, overrides


def load_with(target: str, overrides: dict[str, Any]) -> App:
    with refusing_green_threads():
        app = load_app(target, **overrides)
    logs.configure(app.settings)
    return app


@contextmanager
def refusing_green_threads(when: str = "while the app was imported") -> Iterator[None]:
    """Heartbeats and stops need real threads and signals, which work while a job is blocked."""
    _refuse_if_patched("before Stoker started")
    try:
        yield
    finally:
        # The patch can make the import itself fail, with an error that explains nothing.
        _refuse_if_patched(when)


def has_green_threads() -> bool:
    """A job can patch too, as by importing a module on first use."""
    try:
        _refuse_if_patched("by a job")
    except ConfigurationError:
        return True
    return False


def _refuse_if_patched(when: str) -> None:
    for module, record, call in _PATCHERS:
        if patched := sorted(_NEEDED.intersection(getattr(sys.modules.get(module), record, ()))):
            raise ConfigurationError(
                f"{module.partition('.')[0]} has monkey-patched Python {when}, but a job server "
                f"hangs without the real {', '.join(patched)}. Move {call}, or the import that "
                "calls it, to your web app's entry point or under `if not "
                "stoker.is_loading_app():`. To run many blocking jobs at once, give their task "
                "threaded=True."
            )
