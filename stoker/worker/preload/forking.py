"""The preloader's life: it imports the app, and then forks a worker for each request.

A request is the new worker's mark, with its pipes attached.
"""

import atexit
import ctypes
import gc
import os
import socket
import threading
import time
from contextlib import suppress
from importlib import import_module

from stoker.errors import ConfigurationError
from stoker.runtime.registry import App
from stoker.worker import launch, protocol, stalls
from stoker.worker.preload import buffers, hazards
from stoker.worker.preload.inheritance import Inheritance
from stoker.worker.process_setup import ProcessSetup
from stoker.worker.process_tree import WORKER_VARIABLE


def preload_and_fork(setup: ProcessSetup, descriptor: int) -> App:
    """This returns in each new worker, and never in the preloader."""
    os.set_inheritable(descriptor, False)
    getenv = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(("getenv", ctypes.CDLL(None)))
    mark_address = getenv(WORKER_VARIABLE.encode())
    with socket.socket(fileno=descriptor) as requests:
        app, inheritance = _preload(setup.dump)
        checked = hazards.resources()
        setup.detach()
        while True:
            mark, pipes, _, _ = socket.recv_fds(requests, 64, protocol.PIPES)
            if not mark:
                os._exit(0)
            began = time.monotonic()
            buffers.flush()
            # A thread that was allowed to stay, such as an exporter's, may have connected since.
            unchecked = hazards.resources() - checked
            if not (middle := _fork(setup, pipes)):
                break
            for pipe in pipes:
                os.close(pipe)
            # The app may have set SIGCHLD to be ignored.
            with suppress(ChildProcessError):
                os.waitpid(middle, 0)
    # The supervisor adopts an orphan, and then sees its exit whatever becomes of the preloader.
    middle = os.getpid()
    if _fork(setup, pipes):
        os._exit(0)
    while os.getppid() == middle:
        time.sleep(0.0005)
    os.setsid()
    # /proc shows the environment that a process started with, so the mark is changed there too.
    ctypes.memmove(mark_address, mark, len(mark))
    os.environ[WORKER_VARIABLE] = mark.decode()
    setup.attach(pipes)
    setup.pipe.send(protocol.Forked(os.getpid(), began))
    hazards.disconnect(unchecked)
    inheritance.separate()
    # The worker freezes what its hooks have made, and `exit_quickly` could then not find it.
    app.registry.on_worker_start.append(buffers.collect)
    return app


def exit_quickly() -> None:
    """End a worker as Python would, but free no object, which would copy every shared page."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    buffers.collect()
    buffers.flush()
    os._exit(0)


def _preload(dump: int) -> tuple[App, Inheritance]:
    before, began = hazards.resources(), time.monotonic()
    with stalls.watching(dump):
        target, app = launch.load_launched_app()
    inheritance = Inheritance()
    if found := hazards.find(before, inheritance):
        line = launch.launch_line(target, app.settings)
        located = hazards.locate(line, timeout=10 + 3 * (time.monotonic() - began))
        raise ConfigurationError(hazards.explain(target, located or found.values()))
    _warm_up(app)
    # A collection would write to every object, and so copy the pages that hold them.
    gc.freeze()
    return app, inheritance


def _warm_up(app: App) -> None:
    """Do once what each worker would otherwise do on first use, in memory of its own."""
    from stoker.storage.database import Database

    for name in ("psutil", "stoker.storage.queue.enqueue", "stoker.storage.queue.continuations"):
        import_module(name)
    # This loads the driver, and opens no connection.
    Database(app.settings.url, migrate=False).close()
    # The patterns that find secrets take megabytes.
    redactor = app.settings.redactor
    redactor.scrub("password=example", redactor.likely_secrets('{"password": "example"}'))
    for definition in app.registry.tasks.values():
        # These build its validators. A job reports whatever is wrong with them.
        with suppress(Exception):
            definition.signature.decode_result("null")
            definition.signature.decode("{}")


def _fork(setup: ProcessSetup, pipes: list[int]) -> int:
    try:
        return hazards.fork()
    except OSError:
        # The error is then reported as this worker's failed start.
        setup.attach(pipes)
        raise
