"""What forks would share by mistake, where each can simply be given its own."""

import ctypes
import fcntl
import gc
import io
import logging
import os
import selectors
import sys
import weakref
from asyncio.selector_events import BaseSelectorEventLoop
from contextlib import suppress
from pathlib import Path
from typing import Any

_BUFFERS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, logging.Handler)


class Inheritance:
    """Create it in the preloader, after the import."""

    def __init__(self) -> None:
        # A connection that is only garbage closes now. Frozen objects could not be found.
        gc.unfreeze()
        gc.collect()
        self._buffers = instances(*_BUFFERS)
        self._loops = [loop for loop in instances(BaseSelectorEventLoop) if not loop.is_closed()]
        #: The descriptors of those loops' selectors, which `separate` replaces.
        self.selectors = {getattr(loop._selector, "fileno", int)() for loop in self._loops}
        self._libc = ctypes.CDLL(None)
        # The first worker to exit would delete a `TemporaryDirectory` that the others still use.
        for finalizer in instances(weakref.finalize):
            finalizer.atexit = False
        self._read_files = [
            int(link.name)
            for link in list(Path("/proc/self/fd").iterdir())
            if link.is_file() and int(link.name) > 2 and is_read_only(int(link.name))
        ]

    def flush(self) -> None:
        """Call it before a fork, or each worker would write the buffered output again."""
        for buffer in self._buffers:
            with suppress(Exception):
                buffer.flush()
        self._libc.fflush(None)

    def separate(self) -> None:
        """Call it in the child."""
        # Python reseeds its own global generator.
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()
        for loop in self._loops:
            _renew_selector(loop)
        for descriptor in self._read_files:
            with suppress(OSError):
                _reopen(descriptor)


def instances(*kinds: type) -> list[Any]:
    # `isinstance` would evaluate a lazy proxy.
    return [each for each in gc.get_objects() if issubclass(type(each), kinds)]


def is_read_only(descriptor: int) -> bool:
    return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY


def _renew_selector(loop: Any) -> None:
    """With a shared selector, one worker would get another's events. asyncio has no API for it."""
    for shared in (loop._selector, loop._ssock, loop._csock):
        shared.close()
    loop._selector = selectors.DefaultSelector()
    loop._make_self_pipe()


def _reopen(descriptor: int) -> None:
    """Forks share a file's position, so one worker's read would move another's."""
    with Path(f"/proc/self/fd/{descriptor}").open("rb", buffering=0) as own:
        own.seek(os.lseek(descriptor, 0, os.SEEK_CUR))
        os.dup2(own.fileno(), descriptor, os.get_inheritable(descriptor))
