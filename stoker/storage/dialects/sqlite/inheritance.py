"""Making safe the SQLite connections that are still open at a fork, such as the app's own.

A child inherits SQLite's record of the locks on a file, but not the locks, and its new connections
share that record. So it takes the locks of idle connections again. Otherwise its parent could
delete the log while the child writes to it. Those of a transaction cannot be shared, so such a
child is cut off from the file. Even its rollback would damage the parent's work.
"""

import gc
import mmap
import os
import re
import struct
import sys
import threading
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

from stoker.errors import StorageError

try:
    import fcntl
except ImportError:
    _IS_LINUX = False
else:
    _IS_LINUX = sys.platform == "linux"

#: The start and length of SQLite's locks. Those of transactions are bytes 120 to 127 of "-shm".
_WRITING = (120, 1)
_WHILE_OPEN = {"": (0x40000002, 510), "-shm": (128, 1)}
#: Seconds for which a fork waits for a write to end.
_LONGEST_WAIT = 0.25
_FLOCK = struct.Struct("hhqqi4x")
_MAP_FIXED, _PF_FORKNOEXEC = 0x10, 0x40

#: A file's descriptors in this process, each with the ending of the name that it has open.
Descriptors = dict[int, str]

_files: set[Path] = set()
#: The files that this process must not use while these descriptors stay open.
_barred: dict[Path, dict[int, os.stat_result]] = {}
#: The descriptor of each file's "-shm" when it was last looked for.
_indexes: dict[Path, int] = {}
_forking = threading.local()


def watch(path: Path) -> None:
    if path not in _files:
        _files.add(path)
        # SQLite has a lock on "-shm" for as long as it has it open, unless a fork lost that lock.
        found = _descriptors([path]).get(path, {})
        if "-shm" in found.values() and not any(map(_locked_bytes, found)) and _is_a_fork():
            _bar(path, found)


def check(path: Path) -> None:
    if path not in _barred:
        return
    for descriptor, inherited in _barred.get(path, {}).items():
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), inherited):
                raise StorageError(
                    f"This process cannot use {path}, because it was forked while a transaction "
                    "or a connection was open on that file. End it before the fork, or start the "
                    'process with multiprocessing.get_context("spawn").'
                )
    _barred.pop(path, None)


def is_writing(path: Path) -> bool:
    """Whether a connection of this process holds the write lock. Only Linux tells."""
    for _ in range(2 if _IS_LINUX else 0):
        with suppress(OSError, KeyError):
            if os.path.samestat(os.fstat(index := _indexes[path]), os.stat(f"{path}-shm")):  # noqa: PTH116
                asked = _FLOCK.pack(fcntl.F_WRLCK, 0, *_WRITING, 0)
                holder = _FLOCK.unpack(fcntl.fcntl(index, fcntl.F_OFD_GETLK, asked))[-1]
                return bool(holder == os.getpid())
        found = _descriptors([path]).get(path, {})
        _indexes.update((path, each) for each, ending in found.items() if ending == "-shm")
    return False


def _before_fork() -> None:
    files = _descriptors(list(_files))
    # In the child, a collection could roll a connection back before it is cut off.
    _forking.paused_gc = bool(files) and gc.isenabled()
    if _forking.paused_gc:
        gc.disable()
    _forking.idle = {path: each for path, each in files.items() if _IS_LINUX and _hold_idle(each)}


def _in_parent() -> None:
    for found in _forking.idle.values():
        for descriptor, ending in found.items():
            if ending == "-shm":
                _lock(descriptor, fcntl.F_UNLCK, *_WRITING)
    if _forking.paused_gc:
        gc.enable()


def _in_child() -> None:
    for path, found in _descriptors(list(_files)).items():
        if not _IS_LINUX:
            _bar(path, found)
        elif not (path in _forking.idle and _take_over(found)):
            _cut_off(path, found)
    if _forking.paused_gc:
        gc.enable()


def _descriptors(paths: list[Path]) -> dict[Path, Descriptors]:
    known = {}
    for path, ending in product(paths, ("", "-wal", "-shm", "-journal")):
        with suppress(OSError):
            file = Path(f"{path}{ending}").stat()
            known[file.st_dev, file.st_ino] = path, ending
    found: dict[Path, Descriptors] = {}
    with suppress(OSError):
        for number in map(int, os.listdir("/dev/fd") if known else ()):  # noqa: PTH208
            with suppress(OSError, KeyError):
                file = os.fstat(number)
                path, ending = known[file.st_dev, file.st_ino]
                found.setdefault(path, {})[number] = ending
    return found


def _hold_idle(found: Descriptors) -> bool:
    """Unless a transaction is open, keep other threads from writing or unlocking until the fork."""
    index = [descriptor for descriptor, ending in found.items() if ending == "-shm"]
    if not index:
        return not any(map(_locked_bytes, found))
    deadline = time.monotonic() + _LONGEST_WAIT
    while not _lock(index[0], fcntl.F_WRLCK, *_WRITING) and time.monotonic() < deadline:
        time.sleep(0.001)
    # A statement in another thread gets a moment to end.
    for _ in range(20):
        if all(start >= _WHILE_OPEN["-shm"][0] for start in _locked_bytes(index[0])):
            for descriptor, ending in found.items():
                if ending in _WHILE_OPEN:
                    _lock(descriptor, fcntl.F_RDLCK, *_WHILE_OPEN[ending])
            return True
        time.sleep(0.001)
    _lock(index[0], fcntl.F_UNLCK, *_WRITING)
    return False


def _take_over(found: Descriptors) -> bool:
    try:
        for descriptor, ending in found.items():
            if ending in _WHILE_OPEN and "-shm" in found.values():
                start, length = _WHILE_OPEN[ending]
                fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, length, start)
                _lock(descriptor, fcntl.F_UNLCK, start, length)
    except OSError:
        return False
    return True


def _cut_off(path: Path, found: Descriptors) -> None:
    """Give the inherited connections files that cannot be read, and memory of their own."""
    import ctypes

    unusable = os.open(os.devnull, os.O_PATH)
    for descriptor in found:
        os.dup2(unusable, descriptor, inheritable=False)
    os.close(unusable)
    _bar(path, found)
    remap = ctypes.CDLL(None).mmap
    remap.argtypes = [ctypes.c_size_t] * 2 + [ctypes.c_int] * 3 + [ctypes.c_long]
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        if line.endswith(os.fsencode(f" {path.resolve()}-shm")):
            start, end = (int(each, 16) for each in line.split()[0].split(b"-"))
            remap(start, end - start, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0)


def _bar(path: Path, found: Descriptors) -> None:
    _barred[path] = _barred.get(path, {}) | {each: os.fstat(each) for each in found}


def _lock(descriptor: int, kind: int, start: int, length: int) -> bool:
    """Unlike SQLite's locks, this kind passes to a child, and keeps this process out too."""
    with suppress(OSError):
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _FLOCK.pack(kind, 0, start, length, 0))
        return True
    return False


def _locked_bytes(descriptor: int) -> list[int]:
    """Where each lock begins that SQLite holds in this process through the descriptor."""
    with suppress(OSError):
        listed = Path(f"/proc/self/fdinfo/{descriptor}").read_text()
        return [int(start) for start in re.findall(r" POSIX .* (\d+) \w+$", listed, re.MULTILINE)]
    return []


def _is_a_fork() -> bool:
    with suppress(OSError):
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
        return bool(int(flags) & _PF_FORKNOEXEC)
    return False


if hasattr(os, "register_at_fork"):
    # This is imported before `fork_hooks`, so Stoker's idle connections are closed by then.
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
