"""Saying where a start stands, when it takes long."""

import _thread
import faulthandler
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path

from stoker.values.frames import is_library
from stoker.values.times import humanise
from stoker.worker.live_stack import await_chain
from stoker.worker.protocol import Frame

#: Seconds until a start counts as slow.
PATIENCE = 5.0
_INTERVAL = 1.0
_MOST_FRAMES = 4
_STOKER = f"{Path(__file__).parents[1]}/"

# A child that inherits the timer waits for ever, at its exit, for the timer's thread.
os.register_at_fork(before=faulthandler.cancel_dump_traceback_later)


class Reports:
    """Spaces out the reports of a slow start: after 5 s, 30 s and 2 min, and then every 5 min."""

    def __init__(self) -> None:
        self._next_at = 0.0

    def is_due(self, since: float, now: float) -> bool:
        if due := now >= max(since + PATIENCE, self._next_at):
            self._next_at = now + min(max(3 * (now - since), 25), 300)
        return due


def describe(who: str, waited: float, step: str, frames: Sequence[Frame] = ()) -> str:
    return f"{who} is still {step} after {humanise(int(waited))}. {place(frames)}".rstrip()


def place(frames: Sequence[Frame]) -> str:
    """The innermost lines of the app's own code, and the library's line that they have reached."""
    frames = [frame for frame in frames if not frame[0].startswith(("<", _STOKER))]
    own = [frame for frame in frames if not is_library(frame[0]) or frame is frames[-1]]
    # An app that is installed as a package looks like a library, and is imported like one.
    if all(is_library(file) for file, *_ in own):
        own = [frame for frame in frames if frame[2] == "<module>" or frame in frames[-2:]]
    lines = traceback.format_list([(*frame, None) for frame in own[-_MOST_FRAMES:]])
    return f"It stands at:\n{''.join(lines).rstrip()}" if lines else ""


def frames_of(thread: int | None) -> list[Frame]:
    """Outermost first. If the thread waits for a coroutine, that one's frames come last."""
    innermost = sys._current_frames().get(thread or 0)
    stack = [frame for frame, _ in traceback.walk_stack(innermost)][::-1] if innermost else []
    for frame in stack[::-1]:
        if frame.f_code.co_qualname == "BaseEventLoop.run_until_complete":
            with suppress(KeyError, AttributeError):
                awaiting = list(await_chain(frame.f_locals["future"].get_coro()))
                stack += [each for each in awaiting if awaiting[0] not in stack]
            break
    return [(each.f_code.co_filename, each.f_lineno or 0, each.f_code.co_name) for each in stack]


def watching(dump: int) -> AbstractContextManager[None]:
    """Within it, a worker writes its stack to `dump` every second, in faulthandler's format."""
    return sampling(partial(_write, dump), dump)


def _write(dump: int, frames: list[Frame]) -> None:
    shown = (frame for frame in reversed(frames) if not frame[0].startswith("<frozen"))
    lines = (f'  File "{file}", line {line} in {name}\n' for file, line, name in shown)
    os.write(dump, f"Stack (most recent call first):\n{''.join(lines)}".encode(errors="replace"))


@contextmanager
def sampling(report: Callable[[list[Frame]], None], dump: int) -> Iterator[None]:
    """Report this thread's stack every second. While the GIL is held, it goes to `dump` instead.

    It uses no signal, which would cut short a system call in the app's C code.
    """
    watched, pid, sampler = _thread.get_ident(), os.getpid(), 0
    # A bare thread and its locks keep working if the app has gevent patch `threading` meanwhile.
    over, ended = _thread.allocate_lock(), _thread.allocate_lock()
    over.acquire()
    ended.acquire()
    # This timer is put off for as long as the thread can run. It must not fire otherwise, because
    # reading the stack of a thread that is running Python code can crash the process.
    put_off = partial(faulthandler.dump_traceback_later, PATIENCE - _INTERVAL, file=dump)

    def sample() -> None:
        nonlocal sampler
        sampler = _thread.get_native_id()
        while not over.acquire(timeout=_INTERVAL):
            with suppress(Exception):
                put_off()
                report(frames_of(watched))
        ended.release()

    put_off()
    _thread.start_new_thread(sample, ())
    try:
        yield
    finally:
        if os.getpid() == pid:
            over.release()
            ended.acquire()
            faulthandler.cancel_dump_traceback_later()
            # A fork may follow, so the kernel too must be done with the thread.
            while sampler != pid and Path(f"/proc/self/task/{sampler}").exists():
                time.sleep(0.0002)
