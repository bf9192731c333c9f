"""The start of a worker process, or of the preloader from which workers fork."""

import os
import sys
import traceback

from stoker.errors import StokerError
from stoker.runtime import context
from stoker.values.text import trim
from stoker.worker import protocol, stalls
from stoker.worker.launch import load_launched_app, refusing_green_threads
from stoker.worker.main_thread import Worker
from stoker.worker.process_setup import ProcessSetup


def main() -> None:
    if os.environ.get(protocol.VERSION_VARIABLE) != protocol.VERSION:
        sys.exit("Stoker was upgraded on disk, so this server can start no worker. Restart it.")
    descriptors = list(map(int, sys.argv[1:]))
    setup = ProcessSetup(descriptors[: protocol.PIPES])
    context.process.is_worker = True
    try:
        if fork_requests := descriptors[protocol.PIPES :]:
            from stoker.worker.preload import forking

            app = forking.preload_and_fork(setup, *fork_requests)
        else:
            with stalls.watching(setup.dump):
                _, app = load_launched_app()
        # A job that reads its standard input gets an end of file instead of hanging.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        worker = Worker(app, setup.pipe, setup.inbox)
        worker.runtime.listen(setup.control)
        with stalls.watching(setup.dump), refusing_green_threads("in an on_worker_start hook"):
            worker.start()
    except BaseException as error:
        reason = str(error) if isinstance(error, StokerError) else traceback.format_exc()
        setup.pipe.send(protocol.CannotStart(trim(reason, 10_000)))
        os._exit(1)
    setup.pipe.send(protocol.Ready())
    worker.serve()
    if fork_requests:
        forking.exit_quickly()
