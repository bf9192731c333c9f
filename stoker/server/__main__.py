"""The process of an embedded server. It stops when its parent closes its standard input.

It answers with one line of JSON: its settings once it is ready, or why it could not start.
"""

import json
import logging
import os
import signal
import sys
import traceback
from contextlib import suppress

from stoker.errors import StokerError
from stoker.runtime.declarations import Declarations
from stoker.server.db_thread import start_thread
from stoker.server.server import Server, exit_now
from stoker.server.startup import importing_app
from stoker.values.frames import is_library
from stoker.worker import launch


def main() -> None:
    with os.fdopen(int(sys.argv[1]), "w") as answer:
        os.set_inheritable(answer.fileno(), False)
        try:
            target, overrides = launch.read_launch_line()
            expected = json.loads(sys.stdin.buffer.readline())
            start_thread("follow the parent", _follow_parent)
            with importing_app(overrides.get("log_format")):
                app = launch.load_with(target, overrides)
                if expected:
                    Declarations(*expected).complete(app, target)
            server = Server(app, target, embedded=True)
            server.run(lambda: print(json.dumps(dict(app.settings)), file=answer, flush=True))
        except StokerError as error:
            logging.getLogger("stoker").error("%s", error)
            # The parent stops listening once the server is ready.
            with suppress(BrokenPipeError):
                print(json.dumps(" ".join(str(error).split())), file=answer, flush=True)
            exit_now(1)
        except Exception as error:
            _print_traceback(error)
            exit_now(1)
        exit_now(0)


def _print_traceback(error: Exception) -> None:
    """Start at the app's own code, without the frames that led to its import."""
    entry = error.__traceback__
    while entry and is_library(entry.tb_frame.f_code.co_filename):
        entry = entry.tb_next
    if entry or isinstance(error, SyntaxError):
        error.__traceback__ = entry
    traceback.print_exception(error)


def _follow_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main()
