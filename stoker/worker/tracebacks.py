"""Describing an exception or a live stack as the job's author would see it, without locals."""

import re
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from stoker.error_info import MAX_MESSAGE_LENGTH, MAX_TRACEBACK_LENGTH, ErrorInfo
from stoker.values.frames import is_library
from stoker.values.task_spec import Mode
from stoker.values.text import MAX_NAME_LENGTH, plural, trim
from stoker.worker.protocol import Branch, Frame

_WORKER_FOLDER = str(Path(__file__).parent)
_DUMPED_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_HEADING = "Traceback (most recent call last):\n"
_MOST_DUMPED_THREADS = 10


class JobStack(traceback.StackSummary):
    """A job's frames, then those of what it waits for. Its text has the other branches too."""

    def __init__(self, frames: Sequence[Frame], branches: Sequence[Branch]) -> None:
        awaited = (frame for _, is_awaited, each in branches if is_awaited for frame in each)
        super().__init__(_summary([*frames, *awaited]))
        self._frames, self._branches = frames, branches

    def format(self, **_options: object) -> list[str]:
        lines = _summary(self._frames).format()
        for heading, _, frames in self._branches:
            lines += [f"-- {heading}\n", *_summary(frames).format()]
        return lines


def describe(error: BaseException, scrub: Callable[[str], str]) -> ErrorInfo:
    summary = traceback.TracebackException.from_exception(error, compact=True)
    summary.stack = _without_worker_frames(summary.stack)
    return ErrorInfo(
        trim(type(error).__name__, MAX_NAME_LENGTH),
        trim(scrub(str(summary)), MAX_MESSAGE_LENGTH),
        trim(scrub("".join(summary.format())), MAX_TRACEBACK_LENGTH),
        _place(summary.stack),
    )


def frames_of_dump(dump: str) -> traceback.StackSummary:
    """The frames of a worker's only job, from what faulthandler wrote."""
    return _summary(_threads_of_dump(dump)[-1])


def stack_of_dump(dump: str, mode: Mode, jobs: int) -> JobStack:
    """All that can be known while the GIL is held. A dump does not say whose code a thread runs."""
    *others, last = threads = _threads_of_dump(dump)
    if jobs == 1:
        return JobStack(last, _alike(others, "Also running: {}"))
    if mode is Mode.THREADED:
        return JobStack((), _alike(threads, "In this worker, where one thread holds up all: {}"))
    heading = "The event loop is held up here, by this job or by one that shares it"
    return JobStack((), [(heading, True, last)] if last else [])


def _alike(threads: list[tuple[Frame, ...]], heading: str) -> list[Branch]:
    counts = Counter(each for each in threads if not all(is_library(file) for file, *_ in each))
    return [
        (heading.format(plural(count, "thread")), False, frames)
        for frames, count in counts.most_common(_MOST_DUMPED_THREADS)
    ]


def format_frames(frames: traceback.StackSummary) -> str:
    return trim("".join(frames.format()), MAX_TRACEBACK_LENGTH)


def error_at(frames: traceback.StackSummary, error_type: str, message: str) -> ErrorInfo:
    """An error that nothing raised, such as a timeout, shown where the job stood."""
    shown = (text := format_frames(frames)) and f"{_HEADING}{text}"
    return ErrorInfo(error_type, message, f"{shown}{error_type}: {message}\n", _place(frames))


def is_in_worker(filename: str) -> bool:
    return filename.startswith(_WORKER_FOLDER)


def is_entry(filename: str, function: str) -> bool:
    """Whether a thread's frames belong to a job from this one on."""
    return is_in_worker(filename) and (
        filename.endswith("/execution.py") or function in ("call_on_thread", "call_for")
    )


def _threads_of_dump(dump: str) -> list[tuple[Frame, ...]]:
    """Each thread's frames, from where a job's begin. A job's own thread comes last."""
    threads = []
    parts = dump.split("most recent call first")
    for part in sorted(parts, key=lambda part: f"{_WORKER_FOLDER}/execution.py" in part):
        frames = [(file, int(line), name) for file, line, name in _DUMPED_FRAME.findall(part)[::-1]]
        entries = [at for at, (file, _, name) in enumerate(frames) if is_entry(file, name)]
        own = frames[max(entries, default=0) :]
        threads.append(tuple(frame for frame in own if not is_in_worker(frame[0])))
    return threads


def _summary(frames: Iterable[Frame]) -> traceback.StackSummary:
    """The source lines are read here, since frames are sent without them."""
    return traceback.StackSummary.from_list([traceback.FrameSummary(*frame) for frame in frames])


def _without_worker_frames(frames: list[traceback.FrameSummary]) -> traceback.StackSummary:
    return traceback.StackSummary.from_list(
        [frame for frame in frames if not is_in_worker(frame.filename)]
    )


def _place(frames: traceback.StackSummary) -> str:
    """The innermost line of the app's own code, or else the innermost line."""
    own = [frame for frame in frames if not is_library(frame.filename)]
    for frame in reversed(own or frames):
        return trim(f"{Path(frame.filename).name}:{frame.lineno} in {frame.name}", MAX_NAME_LENGTH)
    return ""
