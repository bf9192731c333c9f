"""The messages between a supervisor and its workers, which travel through pipes as msgpack.

A `ticket` identifies one run in these messages. Times are on the monotonic clock, which all
processes of a machine share.
"""

from collections.abc import Sequence
from enum import IntEnum, auto
from typing import Any, NamedTuple, get_args

import msgpack

from stoker.runtime.context import Assignment

#: A worker's pipes: for jobs, for orders, for its own messages, and for faulthandler.
PIPES = 4
READ_SIZE = 2**16
#: A supervisor starts its workers from the code on disk, which an upgrade may have replaced. So it
#: passes on its version in this variable. Raise the version whenever a message changes.
VERSION_VARIABLE, VERSION = "_STOKER_PROTOCOL", "6"


class RunPlain(NamedTuple):
    """The first job always starts. Each later one starts only if `start_by` has not passed."""

    start_by: float
    assignments: Sequence[Assignment]


class RunShared(NamedTuple):
    """The worker answers `Received`, and then starts all of these, or none if it is too late."""

    start_by: float
    assignments: Sequence[Assignment]
    #: Whether each runs on a thread, and not on the event loop.
    threaded: bool


class Order(IntEnum):
    #: The server is shutting down, so `stopping` becomes true for every job.
    DRAIN = auto()
    CANCEL = auto()
    #: Give up on a job that has ignored `CANCEL`: close its coroutines, or say it needs a kill.
    ABANDON = auto()
    SHOW_STACK = auto()
    CHECKPOINT_STORED = auto()
    #: The interrupt that follows is for the job's timeout.
    TIMED_OUT = auto()


class Control(NamedTuple):
    """An order to the control thread, which answers even while a job blocks the main thread."""

    order: Order
    ticket: int


class Quit(NamedTuple):
    """The worker runs its stop hooks and exits."""


class Forked(NamedTuple):
    """The first message of a worker that the preloader has forked."""

    pid: int
    #: When the preloader took up the request.
    began: float


class Ready(NamedTuple):
    """The worker has imported the app and run its start hooks."""


class CannotStart(NamedTuple):
    reason: str


class Received(NamedTuple):
    """The worker's event loop has read the oldest unconfirmed `RunShared`."""


class Succeeded(NamedTuple):
    ticket: int
    started: float
    finished: float
    result: str | None


class Failed(NamedTuple):
    ticket: int
    started: float
    finished: float
    #: The fields of an `ErrorInfo`.
    error: tuple[str, ...]
    #: None if the task does not retry this error.
    retry_in: float | None
    note: str
    #: Whether the run was being stopped. The supervisor knows why, and decides how it ends.
    interrupted: bool
    #: The step that raised the error.
    step: str | None = None


class Waiting(NamedTuple):
    ticket: int
    started: float
    finished: float
    #: The fields of a `Wait`.
    wait: tuple[Any, ...]


class Unstarted(NamedTuple):
    """The job's code never ran. A plain worker has also dropped the jobs queued behind it."""

    ticket: int


class Tainted(NamedTuple):
    """Stopping this run may have damaged the process, so it must get no more jobs."""

    ticket: int
    #: Whether the run goes on in a thread or a process pool, where only a kill can end it.
    needs_kill: bool = False


class Log(NamedTuple):
    ticket: int
    at: float
    level: str
    logger: str
    text: str


class Progress(NamedTuple):
    ticket: int
    done: float
    total: float | None


class InStep(NamedTuple):
    ticket: int
    name: str | None


class BlockedOn(NamedTuple):
    """The jobs for which a run is in `Job.wait()`."""

    ticket: int
    text: str


class Checkpoint(NamedTuple):
    ticket: int
    text: str


class Report(NamedTuple):
    """For the app's error tracker, which alone can read it."""

    data: bytes


#: File, line and function.
Frame = tuple[str, int, str]
#: Tasks, threads or processes that work for a job: a heading, whether the job is waiting for them,
#: and the frames that they have in common.
Branch = tuple[str, bool, Sequence[Frame]]


class Stack(NamedTuple):
    ticket: int
    #: Outermost first.
    frames: Sequence[Frame]
    branches: Sequence[Branch]


#: The last message about a run.
RunEnded = Succeeded | Failed | Waiting | Unstarted
RunNews = Tainted | Log | Progress | InStep | BlockedOn | Checkpoint | Stack
StartNews = Forked | Ready | CannotStart
Message = RunPlain | RunShared | Control | Quit | StartNews | Received | RunEnded | RunNews | Report

_TYPES = get_args(Message)
_TAGS = {kind: tag for tag, kind in enumerate(_TYPES)}


def tagged(message: Message) -> tuple[int, Message]:
    """The message in the form that goes to msgpack."""
    return _TAGS[type(message)], message


class Decoder:
    def __init__(self) -> None:
        self._unpacker = msgpack.Unpacker(use_list=False, max_buffer_size=0)

    def feed(self, data: bytes) -> list[Message]:
        """The messages that these bytes complete."""
        self._unpacker.feed(data)
        # A named tuple's own constructor takes three times as long, and this runs for every job.
        return [tuple.__new__(_TYPES[tag], fields) for tag, fields in self._unpacker]
