"""Buffered output, which a fork would write twice and a quick exit would lose."""

import ctypes
import gc
import io
from contextlib import suppress
from logging.handlers import BufferingHandler
from typing import Any
from weakref import WeakSet

_KINDS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, BufferingHandler)
_known: WeakSet[Any] = WeakSet()
_libc = ctypes.CDLL(None)


def instances(*kinds: type) -> list[Any]:
    """It finds no object that `gc.freeze` has frozen."""
    # `isinstance` would evaluate a lazy proxy.
    return [each for each in gc.get_objects() if issubclass(type(each), kinds)]


def collect() -> None:
    _known.update(instances(*_KINDS))


def flush() -> None:
    for buffer in list(_known):
        with suppress(Exception):
            buffer.flush()
    _libc.fflush(None)
