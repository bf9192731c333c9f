"""The start of a worker process."""

import faulthandler
import os
import sys
import traceback

from stoker.errors import StokerError
from stoker.runtime import context
from stoker.values.text import trim
from stoker.worker import patches, protocol
from stoker.worker.launch import load_launched_app
from stoker.worker.main_thread import Worker
from stoker.worker.pipe import SupervisorPipe


def main() -> None:
    if os.environ.get(protocol.VERSION_VARIABLE) != protocol.VERSION:
        sys.exit("Stoker was upgraded on disk, so this server can start no worker. Restart it.")
    inbox, control, outbox, dump = descriptors = list(map(int, sys.argv[1:]))
    pipe = SupervisorPipe(outbox)
    _set_up_process(pipe, descriptors, dump)
    context.process.is_worker = True
    try:
        _, app = load_launched_app()
        # A job that reads its standard input gets an end of file instead of hanging.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        worker = Worker(app, pipe, inbox)
        worker.runtime.listen(control)
        worker.start()
    except BaseException as error:
        reason = str(error) if isinstance(error, StokerError) else traceback.format_exc()
        pipe.send(protocol.CannotStart(trim(reason, 10_000)))
        os._exit(1)
    pipe.send(protocol.Ready())
    worker.serve()


def _set_up_process(pipe: SupervisorPipe, descriptors: list[int], dump: int) -> None:
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    # With a larger buffer, a kill would lose what a job has printed.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    faulthandler.enable(dump)
    faulthandler.register(protocol.DUMP_SIGNAL, dump)
    patches.ignore_sigterm()

    def after_fork() -> None:
        if not pipe.forked:
            pipe.forked = True
            faulthandler.disable()
            for descriptor in descriptors:
                os.close(descriptor)

    os.register_at_fork(after_in_child=after_fork)
