"""`--reload`: a new server after each save. This process imports none of the app's code."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from stoker.cli import sources, web
from stoker.cli.common import Located
from stoker.errors import StokerError
from stoker.runtime import logs
from stoker.server.embedded import EmbeddedServer
from stoker.settings import Settings

log = logging.getLogger("stoker")

#: A job that takes longer goes back to the queue, and runs again with the new code.
_QUICK_STOP = {"shutdown_timeout": 0.5, "stop_grace": 1}

OnReady = Callable[[Settings], None]


def serve_reloading(located: Located, on_ready: OnReady = lambda _: None) -> NoReturn:
    """Run until Ctrl-C or SIGTERM. `on_ready` gets the settings of each server that starts."""
    logs.configure(Settings.load(**located.flags))
    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    web.exit_on_signals()
    folders = sources.source_folders()
    log.info("Watching the Python files in %s.", ", ".join(map(str, folders)))
    saves = sources.changes(folders)
    changed = next(saves)
    # watchfiles raises this in place of the exit that a signal's handler asks for.
    with suppress(KeyboardInterrupt):
        while True:
            for file in changed:
                sources.forget_bytecode(file)
            with _running(located, on_ready):
                changed = next(saves)
                more = f" and {len(changed) - 1} more" if changed[1:] else ""
                log.info("Reloading, because %s%s changed.", os.path.relpath(changed[0]), more)
    sys.exit(0)


@contextmanager
def _running(located: Located, on_ready: OnReady) -> Iterator[None]:
    """The server starts on a thread, so that a save also ends a start that hangs."""
    server = EmbeddedServer(located.target, located.flags | _QUICK_STOP)

    def start() -> None:
        try:
            server.start()
        except StokerError:
            if not server.is_stopping:
                log.error("The job server could not start. It will try again after the next save.")
        else:
            if server.settings:
                located.note_source(server.settings)
                on_ready(server.settings)

    thread = threading.Thread(target=start, name="stoker: start", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.stop()
    thread.join()
