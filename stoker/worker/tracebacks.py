"""Describing an exception or a live stack as the job's author would see it, without locals."""

import re
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import FrameType
from typing import Any

from stoker.error_info import MAX_MESSAGE_LENGTH, MAX_TRACEBACK_LENGTH, ErrorInfo
from stoker.values.frames import is_library
from stoker.values.text import MAX_NAME_LENGTH, trim

_WORKER_FOLDER = str(Path(__file__).parent)
_DUMPED_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_HEADING = "Traceback (most recent call last):\n"


def describe(error: BaseException, scrub: Callable[[str], str]) -> ErrorInfo:
    summary = traceback.TracebackException.from_exception(error, compact=True)
    summary.stack = _without_worker_frames(summary.stack)
    return ErrorInfo(
        trim(type(error).__name__, MAX_NAME_LENGTH),
        trim(scrub(str(summary)), MAX_MESSAGE_LENGTH),
        trim(scrub("".join(summary.format())), MAX_TRACEBACK_LENGTH),
        _place(summary.stack),
    )


def frames_of_thread(frame: FrameType) -> traceback.StackSummary:
    return _job_frames(traceback.extract_stack(frame))


def frames_of_coroutine(awaitable: Any) -> traceback.StackSummary:
    frames = []
    while frame := getattr(awaitable, "cr_frame", None) or getattr(awaitable, "gi_frame", None):
        frames.append((frame, frame.f_lineno))
        awaitable = getattr(awaitable, "cr_await", None) or getattr(awaitable, "gi_yieldfrom", None)
    return _without_worker_frames(traceback.StackSummary.extract(iter(frames)))


def frames_of_dump(dump: str) -> traceback.StackSummary:
    """The main thread's frames from what faulthandler wrote: it comes last, innermost first."""
    found = _DUMPED_FRAME.findall(dump.rpartition("most recent call first")[2])
    return _job_frames(
        [traceback.FrameSummary(file, int(line), name) for file, line, name in found[::-1]]
    )


def to_tuples(frames: Iterable[traceback.FrameSummary]) -> list[tuple[str, int, str]]:
    """Frames in a form that can be sent. The receiver reads the source lines again."""
    return [(trim(frame.filename, 1000), frame.lineno or 0, frame.name) for frame in frames]


def from_tuples(frames: Iterable[tuple[str, int, str]]) -> traceback.StackSummary:
    return traceback.StackSummary.from_list([traceback.FrameSummary(*frame) for frame in frames])


def format_frames(frames: traceback.StackSummary) -> str:
    return trim("".join(frames.format()), MAX_TRACEBACK_LENGTH)


def error_at(frames: traceback.StackSummary, error_type: str, message: str) -> ErrorInfo:
    """An error that nothing raised, such as a timeout, shown where the job stood."""
    shown = f"{_HEADING}{format_frames(frames)}" if frames else ""
    return ErrorInfo(error_type, message, f"{shown}{error_type}: {message}\n", _place(frames))


def _job_frames(frames: list[traceback.FrameSummary]) -> traceback.StackSummary:
    """The part of a thread's stack that belongs to the job."""
    entries = [
        at
        for at, frame in enumerate(frames)
        if frame.filename == f"{_WORKER_FOLDER}/execution.py"
        or (frame.filename.startswith(_WORKER_FOLDER) and frame.name == "call_on_thread")
    ]
    return _without_worker_frames(frames[entries[-1] :] if entries else frames)


def _without_worker_frames(frames: list[traceback.FrameSummary]) -> traceback.StackSummary:
    return traceback.StackSummary.from_list(
        [frame for frame in frames if not frame.filename.startswith(_WORKER_FOLDER)]
    )


def _place(frames: traceback.StackSummary) -> str:
    """The innermost line of the app's own code, or else the innermost line."""
    own = [frame for frame in frames if not is_library(frame.filename)]
    for frame in reversed(own or frames):
        return trim(f"{Path(frame.filename).name}:{frame.lineno} in {frame.name}", MAX_NAME_LENGTH)
    return ""
