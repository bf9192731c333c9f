"""Finding the connections and threads of an import that a fork would break.

A trial fork decides. What a fork hook closes or restarts in the child is no hazard.
"""

import json
import os
import socket
import subprocess
import sys
import threading
import warnings
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from stoker.errors import ConfigurationError
from stoker.worker.preload import buffers
from stoker.worker.preload.inheritance import Inheritance, access_mode

#: These start their threads again when they need them, or are content with the preloader's.
_FORK_AWARE = ("sentry_sdk", "loguru", "tqdm", "ddtrace", "newrelic", "elasticapm", "debugpy")
#: These only tidy up, so a worker does without them.
_IDLE_NATIVE_THREADS = ("jemalloc", "polars-ooc")

#: An open descriptor with what it leads to, or a thread's id with "thread".
Resource = tuple[int, str]


def resources() -> set[Resource]:
    found = {(int(task.name), "thread") for task in Path("/proc/self/task").iterdir()}
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            found.add((int(link.name), str(link.readlink())))
    return found


def fork() -> int:
    with warnings.catch_warnings():
        # Python warns of any thread, but those that are left have been checked.
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def find(before: set[Resource], inheritance: Inheritance) -> dict[Resource, str]:
    """Describe each hazard that is new since `before`."""
    inherited, restarted = _try_fork(inheritance)
    # A library such as OpenBLAS has ended its threads for that fork.
    now = resources()
    old = {target for _, target in before}
    found = {}
    for number, target in sorted(now - before):
        what = None
        if target == "thread":
            what = _describe_thread(number, restarted)
        elif (
            target not in old
            and (number, target) in inherited
            and number not in inheritance.selectors
        ):
            with suppress(OSError):
                what = _describe_descriptor(number, target, now)
        if what:
            found[number, target] = what
    return found


def disconnect(opened: set[Resource]) -> None:
    """In a child, drop the connections among these, as if their peers had closed them."""
    for number, target in opened and opened & resources():
        if target.startswith("socket:") and _describe_socket(number):
            with Path(os.devnull).open("rb+") as null:
                os.dup2(null.fileno(), number, inheritable=False)


def locate(launch_line: bytes, timeout: float) -> list[str]:
    """The hazards with the lines that made them. Tracing is slow, so it takes a second import."""
    command = [sys.executable, "-P", "-m", "stoker.worker.preload.origins"]
    with suppress(subprocess.SubprocessError, OSError, ValueError):
        done = subprocess.run(command, input=launch_line, capture_output=True, timeout=timeout)
        return list(json.loads(done.stdout))
    return []


def explain(target: str, found: Iterable[str]) -> str:
    listed = "".join(f"\n  - {each}" for each in dict.fromkeys(found))
    return (
        f"preload is on, but importing {target} leaves what a fork would break:{listed}\n"
        "Workers would share each connection, and would have none of the threads. Create them "
        "in an @app.on_worker_start hook or on first use, or close them before the import ends, as "
        "engine.dispose() and django.db.connections.close_all() do. Or turn preload off."
    )


def _try_fork(inheritance: Inheritance) -> tuple[set[Resource], list[str]]:
    """What a child has open, and the kinds of its threads."""
    buffers.collect()
    buffers.flush()
    ours, theirs = os.pipe()
    if not (child := fork()):
        try:
            inheritance.separate()
            kinds = [_kind(thread) for thread in threading.enumerate()]
            os.write(theirs, json.dumps([list(resources()), kinds]).encode() + b"\n")
        finally:
            os._exit(0)
    os.close(theirs)
    with os.fdopen(ours) as answer:
        line = answer.readline()
    with suppress(ChildProcessError):
        os.waitpid(child, 0)
    if not line:
        raise ConfigurationError("A fork of the app crashes in a fork hook. Turn preload off.")
    inherited, restarted = json.loads(line)
    return set(map(tuple, inherited)), restarted


def _kind(thread: threading.Thread) -> str:
    code = getattr(thread, "_target", None) or type(thread)
    code = getattr(code, "func", code)
    return f"{getattr(code, '__module__', '')}.{getattr(code, '__qualname__', '')}"


def _describe_thread(native_id: int, restarted: Collection[str]) -> str | None:
    for thread in threading.enumerate():
        if thread.native_id == native_id:
            kind = _kind(thread)
            is_safe = kind in restarted or kind.partition(".")[0] in _FORK_AWARE
            return None if is_safe else f"the thread {thread.name!r}, which runs {kind}"
    with suppress(OSError):
        name = Path(f"/proc/self/task/{native_id}/comm").read_text().strip()
        if not (name.startswith(_IDLE_NATIVE_THREADS) or _is_of_arrow(name)):
            return f"a native library's thread, named {name!r}"
    return None


def _is_of_arrow(name: str) -> bool:
    """Arrow's pools survive a fork and GNU OpenMP's do not, but neither names its threads."""
    is_unnamed = name == Path("/proc/self/comm").read_text().strip()
    has_openmp = b"libgomp" in Path("/proc/self/maps").read_bytes()
    return is_unnamed and "pyarrow" in sys.modules and not has_openmp


def _describe_descriptor(descriptor: int, target: str, opened: set[Resource]) -> str | None:
    if target.startswith("socket:"):
        return _describe_socket(descriptor)
    if target.startswith("pipe:"):
        if descriptor in _queue_readers():
            return "a ProcessPoolExecutor or a multiprocessing queue"
        has_both_ends = sum(other == target for _, other in opened) > 1
        is_fed = access_mode(descriptor) == os.O_RDONLY and not has_both_ends
        return "a pipe from another process" if is_fed else None
    if target == "anon_inode:[eventpoll]":
        return "an event loop or a selector"
    start = os.pread(descriptor, 16, 0) if Path(target).is_file() else None
    # A new database is an empty file, so only its connection tells what it is.
    if start == b"SQLite format 3\0" or (start == b"" and target in _sqlite_files()):
        return f"a connection to the SQLite database {target}"
    return None


def _queue_readers() -> set[int]:
    """Even an unused pool has its queues, from which one worker would take another's results."""
    queues = sys.modules.get("multiprocessing.queues")
    readers = [each._reader for each in buffers.instances(queues.Queue)] if queues else []
    return {reader.fileno() for reader in readers if not reader.closed}


def _sqlite_files() -> set[str]:
    files = set()
    if sqlite := sys.modules.get("sqlite3"):
        for connection in buffers.instances(sqlite.Connection):
            with suppress(sqlite.Error):
                cursor = sqlite.Cursor(connection)
                files |= {row[2] for row in cursor.execute("PRAGMA database_list")}
    return files


def _describe_socket(descriptor: int) -> str | None:
    with socket.socket(fileno=os.dup(descriptor)) as opened:
        # Each datagram is whole, so workers can share a socket for statsd or syslog.
        if opened.type not in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
            return None
        try:
            what, address = "a connection to", opened.getpeername()
        except OSError:
            what, address = "a socket on", opened.getsockname()
    if isinstance(address, tuple):
        address = f"{address[0]}:{address[1]}"
    return f"{what} {address}" if address else "a Unix socket"
