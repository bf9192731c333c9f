"""What forks would share by mistake, where each can simply be given its own."""

import atexit
import fcntl
import gc
import os
import selectors
import shutil
import sys
import weakref
from asyncio.selector_events import BaseSelectorEventLoop
from contextlib import suppress
from pathlib import Path
from typing import Any

from stoker.worker.preload.buffers import instances


class Inheritance:
    """Create it in the preloader, after the import."""

    def __init__(self) -> None:
        # A connection that is only garbage closes now. Frozen objects could not be found.
        gc.unfreeze()
        gc.collect()
        self._loops = [loop for loop in instances(BaseSelectorEventLoop) if not loop.is_closed()]
        #: The descriptors of those loops' selectors, which `separate` replaces.
        self.selectors = {getattr(loop._selector, "fileno", int)() for loop in self._loops}
        # The first worker to exit would delete a temporary directory that the others still use.
        for finalizer in instances(weakref.finalize):
            finalizer.atexit = False
        atexit.unregister(shutil.rmtree)

    def separate(self) -> None:
        """Call it in the child."""
        # Python reseeds its own global generator.
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()
        for loop in self._loops:
            _renew_selector(loop)
        for link in list(Path("/proc/self/fd").iterdir()):
            with suppress(OSError):
                if int(link.name) > 2 and link.is_file():
                    _reopen(int(link.name))


def access_mode(descriptor: int) -> int:
    return fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)


def _renew_selector(loop: Any) -> None:
    """With a shared selector, one worker would get another's events. asyncio has no API for it."""
    for shared in (loop._selector, loop._ssock, loop._csock):
        shared.close()
    loop._selector = selectors.DefaultSelector()
    loop._make_self_pipe()


def _reopen(descriptor: int) -> None:
    """Forks share a file's position, and would all hold its `flock` at once."""
    if (mode := access_mode(descriptor)) == os.O_WRONLY:
        # Otherwise workers would write over each other's lines.
        mode |= os.O_APPEND
    with os.fdopen(os.open(f"/proc/self/fd/{descriptor}", mode), "rb", buffering=0) as own:
        own.seek(os.lseek(descriptor, 0, os.SEEK_CUR))
        os.dup2(own.fileno(), descriptor, os.get_inheritable(descriptor))
