"""Where a running job stands: its stack, and those of the tasks and threads that work for it."""

import asyncio
import gc
import sys
import threading
import traceback
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, dropwhile, islice
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType
from typing import Any

from stoker.runtime import context
from stoker.runtime.context import CurrentJob
from stoker.values.frames import is_standard_library
from stoker.worker import tracebacks
from stoker.worker.job_resources import SharedJob, ThreadedJob, is_on_loop, own_thread
from stoker.worker.protocol import Branch, Frame, Stack
from stoker.worker.waits import Outside, Waited, Waits

_MOST_BRANCHES = 20
#: The job's timeout waits for the stack, so only this many tasks and threads are read.
_MOST_READ = 5_000
_MOST_DESCRIBED = 3
_GENERATORS = {CoroutineType: "cr", GeneratorType: "gi", AsyncGeneratorType: "ag"}
#: These stand between an `await` and the generator that it runs.
_WRAPPERS = (
    "async_generator_asend",
    "async_generator_athrow",
    "anext_awaitable",
    "coroutine_wrapper",
)


def take(job: CurrentJob, shared: Mapping[int, SharedJob]) -> Stack:
    """Call it on another thread than the job's, which goes on meanwhile."""
    frames: tuple[Frame, ...] = ()
    branches: list[Branch] = []
    # What was found so far is sent, should the job change something while it is being read.
    with suppress(Exception):
        neighbours = (each for each in list(shared.values()) if each is not job)
        walk = _Walk(
            branches, {each.thread for each in neighbours if isinstance(each, ThreadedJob)}
        )
        root = job.asyncio_task if is_on_loop(job) else own_thread(job)
        for each in walk.waits.behind([root]):
            frames, waited = walk.read(each)
            walk.add(waited, is_awaited=True)
        walk.add(list(walk.waits.behind(walk.started_by(job))), is_awaited=False)
        if walk.left_out:
            branches.append((f"Not shown: {walk.left_out:,} more", False, ()))
        if is_on_loop(job) and (other := _holder_of_loop(job, shared, walk.waits)):
            branches.append((f"Its event loop is busy with {other}", False, ()))
    return Stack(job.ticket, frames, branches)


class _Walk:
    def __init__(self, branches: list[Branch], unrelated: Container[object]) -> None:
        innermost = sys._current_frames()
        # This very frame is among them. That cycle would keep the job's variables from being freed.
        del innermost[threading.get_ident()]
        self._stacks = {
            thread: [frame for frame, _ in traceback.walk_stack(innermost[thread.ident])][::-1]
            for thread in threading.enumerate()
            if thread.ident in innermost and thread not in unrelated
        }
        self.waits = Waits(self._stacks)
        self.left_out = 0
        self._branches = branches
        self._may_read = _MOST_READ

    def add(self, found: list[Waited], *, is_awaited: bool) -> None:
        """Add one branch for all that stand at the same line, and then what those wait for."""
        verb = "Waiting for" if is_awaited else "Also running:"
        alike: dict[tuple[tuple[Frame, ...], str], list[list[Waited]]] = defaultdict(list)
        outside = [each.description for each in found if isinstance(each, Outside)]
        inside = [each for each in found if not isinstance(each, Outside)]
        read = inside[: self._may_read]
        self._may_read -= len(read)
        self.left_out += len(inside) - len(read)
        for each in read:
            frames, waited = self.read(each)
            noun = "thread" if isinstance(each, threading.Thread) else "task"
            # This leaves out the threads that a pool or a queue keeps for itself.
            is_own = any(not is_standard_library(filename) for filename, *_ in frames)
            if is_awaited or is_own or waited:
                alike[frames, noun].append(waited)
        if outside:
            self._append((f"{verb} {_listed(outside)}", is_awaited, ()), len(outside))
        # A fixed order gives every timeout at the same lines the same cause.
        for (frames, noun), waits in sorted(alike.items(), key=lambda pair: pair[0]):
            count = f"{len(waits):,} {noun}s" if waits[1:] else f"a {noun}"
            if self._append((f"{verb} {count}", is_awaited, frames), len(waits)):
                self.add([each for waited in waits for each in waited], is_awaited=is_awaited)

    def read(self, what: Any) -> tuple[tuple[Frame, ...], list[Waited]]:
        """The frames of a task or a thread, and what it waits for."""
        if isinstance(what, threading.Thread):
            frames, waiter = _from_entry(self._stacks[what]), None
        else:
            frames, waiter = self._of_task(what), what._fut_waiter
        shown = tuple(
            (frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name)
            for frame in frames
            if not tracebacks.is_in_worker(frame.f_code.co_filename)
        )
        waited: list[Waited] = []
        # The frames are worth showing even if what they wait for cannot be read.
        with suppress(Exception):
            waited += chain(self.waits.behind([waiter]), self.waits.of_frames(frames))
        return shown, waited

    def started_by(self, job: CurrentJob) -> Iterator[object]:
        for thread in self._stacks:
            # A thread of multiprocessing's ThreadPool has no owner. It serves the plain job.
            is_lent = type(thread).__module__ == "multiprocessing.dummy"
            if getattr(thread, context.STARTED_BY, is_lent and context.process.job) is job:
                yield thread
        if isinstance(job, SharedJob):
            yield from job.resources.children
        if is_on_loop(job):
            yield from (each for each in self._stacks if each.ident in job.resources.threads)
            yield from _copy(job.resources.tasks)
        elif own := own_thread(job):
            # A loop that runs on a job's own thread has no other job's tasks.
            for frame in self._stacks[own]:
                if frame.f_code.co_qualname == "BaseEventLoop.run_forever":
                    yield from asyncio.all_tasks(frame.f_locals["self"])

    def _append(self, branch: Branch, count: int) -> bool:
        if has_room := len(self._branches) < _MOST_BRANCHES:
            self._branches.append(branch)
        else:
            self.left_out += count
        return has_room

    def _of_task(self, task: asyncio.Task[Any]) -> list[FrameType]:
        frames = list(await_chain(task.get_coro()))
        if frames and getattr(task.get_coro(), "cr_running", False):
            # It is not at an `await`, so its thread has the rest.
            for stack in self._stacks.values():
                if frames[0] in stack:
                    return stack[stack.index(frames[0]) :]
        return frames


def await_chain(awaitable: Any) -> Iterator[FrameType]:
    while True:
        while type(awaitable).__name__ in _WRAPPERS:
            awaitable = gc.get_referents(awaitable)[0]
        prefix = _GENERATORS.get(type(awaitable))
        if not prefix or not (frame := getattr(awaitable, f"{prefix}_frame")):
            return
        yield frame
        awaitable = getattr(awaitable, "gi_yieldfrom" if prefix == "gi" else f"{prefix}_await")


def _from_entry(frames: list[FrameType]) -> list[FrameType]:
    """The part of a thread's stack that belongs to the job."""
    codes = [frame.f_code for frame in frames]
    entries = [at for at, c in enumerate(codes) if tracebacks.is_entry(c.co_filename, c.co_name)]
    if entries:
        return frames[entries[-1] :]
    return list(dropwhile(lambda frame: frame.f_code.co_filename == threading.__file__, frames))


def _copy(tasks: Iterable[object]) -> list[object]:
    for _ in range(10):
        # The loop may add to the set meanwhile.
        with suppress(RuntimeError):
            return list(tasks)
    return []


def _listed(descriptions: list[str]) -> str:
    counts = Counter(descriptions)
    named = [
        f"{text}, {count:,} times" if count > 1 else text
        for text, count in islice(counts.items(), _MOST_DESCRIBED)
    ]
    more = len(counts) - len(named)
    return "; ".join(named) + (f"; and {more:,} more" if more else "")


def _holder_of_loop(job: SharedJob, jobs: Mapping[int, SharedJob], waits: Waits) -> str | None:
    """Whose code the shared loop is running, if it is not this job's. The job may wait for it."""
    running = job.asyncio_task and asyncio.current_task(job.asyncio_task.get_loop())
    if running is None or not waits.is_new(running):
        return None
    on_loop = (each for each in list(jobs.values()) if is_on_loop(each))
    others = (f"job {each.id}" for each in on_loop if each.asyncio_task is running)
    return next(others, "a task of another job")
