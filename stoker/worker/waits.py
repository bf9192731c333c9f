"""Finding the tasks, threads and processes that some code is waiting for.

Python has no public way to ask, so this reads the variables of the standard library's own frames.
"""

import asyncio
import os
import shlex
import subprocess
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from stoker.values.frames import is_standard_library

#: In these variables, asyncio's callbacks keep the future that a shield or a wrapper stands for.
_WRAPPED = ("inner", "source")


class Outside(NamedTuple):
    """Something that has no stack in this process."""

    #: As in "process 41 (ffmpeg)".
    description: str


Waited = asyncio.Task[Any] | threading.Thread | Outside


class Waits:
    """It gives each task, thread and process only once."""

    def __init__(self, stacks: Mapping[threading.Thread, Sequence[FrameType]]) -> None:
        #: It holds the objects too, so that no id is used twice.
        self._seen: dict[int, object] = {}
        self._threads = list(stacks)
        self._running_calls = {
            getattr(frame.f_locals.get("self"), "future", None): thread
            for thread, frames in stacks.items()
            for frame in frames
            if frame.f_code.co_qualname == "_WorkItem.run"
        }

    def is_new(self, value: object) -> bool:
        is_new = id(value) not in self._seen
        self._seen[id(value)] = value
        return is_new

    def of_frames(self, frames: Sequence[FrameType]) -> Iterator[Waited]:
        """What the call at the end of these frames waits for, such as `wait` or `join`."""
        for frame in takewhile(_is_standard, reversed(frames)):
            for value in list(frame.f_locals.values()):
                yield from self.behind(value if _holds_futures(value) else [value])

    def behind(self, values: Iterable[Any]) -> Iterator[Waited]:
        """What is still running among these values, or on behalf of those that are futures."""
        for value in list(values):
            # `isinstance` would run the code of a lazy proxy.
            kind = type(value)
            if issubclass(kind, asyncio.Future | Future):
                if not value.done() and self.is_new(value):
                    yield from self._behind_future(value)
            elif issubclass(kind, asyncio.TaskGroup):
                yield from self.behind(value._tasks)
            elif issubclass(kind, threading.Thread):
                if value in self._threads and self.is_new(value):
                    yield value
            elif issubclass(kind, asyncio.subprocess.Process):
                yield from self.behind([value._transport.get_extra_info("subprocess")])
            elif issubclass(kind, subprocess.Popen):
                if value.returncode is None and self.is_new(value):
                    yield Outside(f"process {value.pid} ({_program(value.args)})")
            elif kind.__module__.startswith("multiprocessing.") and self.is_new(value):
                if pool := getattr(value, "_job", None) is not None and value._pool:
                    yield from _in_processes("a call", [getattr(p, "pid", 0) for p in pool._pool])
                elif hasattr(kind, "exitcode"):
                    yield Outside(f"process {value.pid} (multiprocessing)")

    def _behind_future(self, future: Any) -> Iterator[Waited]:
        if isinstance(future, asyncio.Task):
            yield future
        elif isinstance(future, asyncio.Future):
            yield from self.behind(getattr(future, "_children", ()))
            yield from self.behind(_wrapped(each for each, _ in list(future._callbacks or ())))
        elif thread := self._running_calls.get(future):
            yield from self.behind([thread])
        elif wrapped := list(_wrapped(list(future._done_callbacks))):
            yield from self.behind(wrapped)
        elif future in self._process_calls:
            function, pids = self._process_calls[future]
            name = getattr(function, "__qualname__", None)
            yield from _in_processes(f"{name}()" if name else "a call", pids)
        else:
            yield Outside(
                f"a call that {'is under way' if future.running() else 'has not started'}"
            )

    @cached_property
    def _process_calls(self) -> dict[Future[Any], tuple[Any, list[int]]]:
        """Each call's function and its pool's process ids, which a thread of that pool has."""
        calls = {}
        for manager in map(vars, self._threads):
            pids = list(manager["processes"]) if "pending_work_items" in manager else []
            for item in list(manager.get("pending_work_items", {}).values()):
                calls[item.future] = item.fn, pids
        return calls


def _is_standard(frame: FrameType) -> bool:
    return is_standard_library(frame.f_code.co_filename)


def _holds_futures(value: Any) -> bool:
    # Only the first item is checked, as a list may be millions of arguments for a pool.
    first = next(iter(value), None) if type(value) in (list, set) else None
    return issubclass(type(first), asyncio.Future | Future)


def _wrapped(callbacks: Iterable[Any]) -> Iterator[object]:
    for callback in callbacks:
        if (code := getattr(callback, "__code__", None)) and is_standard_library(code.co_filename):
            for name, cell in zip(code.co_freevars, callback.__closure__ or (), strict=True):
                if name in _WRAPPED:
                    yield cell.cell_contents


def _in_processes(call: str, pids: Iterable[int]) -> Iterator[Outside]:
    if known := sorted(filter(None, pids)):
        listed = ", ".join(map(str, known[:8])) + (", ..." if known[8:] else "")
        yield Outside(f"{call} in a process pool (process ids {listed})")


def _program(command: Any) -> str:
    """Only the program's name, since its arguments and variables may be secret."""
    with suppress(ValueError, TypeError, StopIteration):
        is_line = isinstance(command, str | bytes | os.PathLike)
        words = shlex.split(os.fsdecode(command)) if is_line else map(os.fsdecode, command)
        return Path(next(word for word in words if "=" not in word)).name[:100]
    return "a shell"
