"""What the producer and the operator asked for, and what they were told."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

#: A call is in doubt if its error says that the write may or may not be stored.
Answer = Literal["acknowledged", "in doubt", "refused", "rolled back"]


@dataclass
class Enqueue:
    """One call, which makes all its jobs or none. They get its number as the argument `call`."""

    number: int
    size: int
    #: The name of its task, if it is for a single job.
    task: str = ""
    #: What it gave to `using()`.
    options: dict[str, Any] = field(default_factory=dict)
    asked_at: float = 0.0
    answered_at: float = 0.0
    answer: Answer = "refused"
    ids: list[int] = field(default_factory=list)
    duplicate: bool = False
    by_name: bool = False
    #: For a continuation. If it follows a batch, these are the batch's jobs.
    parents: list[int] = field(default_factory=list)
    #: For one in the caller's own transaction: when the commit was sent.
    committing_at: float | None = None


class Move(NamedTuple):
    #: The number of the job's last run before the Move.
    run: int
    queue: str
    at: float


@dataclass
class ClientLog:
    enqueues: list[Enqueue] = field(default_factory=list)
    #: The jobs whose enqueue was acknowledged.
    jobs: set[int] = field(default_factory=set)
    #: The value of each job's signal, once that was acknowledged.
    signals: dict[int, str] = field(default_factory=dict)
    signals_in_doubt: set[int] = field(default_factory=set)
    #: When the producer found that retention had removed a job.
    gone_at: dict[int, float] = field(default_factory=dict)
    #: How often each job was named in an action, whether or not that was acknowledged.
    requeues: Counter[int] = field(default_factory=Counter)
    deletes: Counter[int] = field(default_factory=Counter)
    edits: Counter[int] = field(default_factory=Counter)
    #: Jobs whose last action was an acknowledged Delete, or an acknowledged Restore.
    deleted: set[int] = field(default_factory=set)
    restored: set[int] = field(default_factory=set)
    #: Jobs that were deleted after their success, with the number of the run that succeeded.
    deleted_successes: dict[int, int] = field(default_factory=dict)
    #: The acknowledged Moves. No job is moved twice.
    moves: dict[int, Move] = field(default_factory=dict)

    def was_acted_on(self, job_id: int) -> bool:
        return any(job_id in named for named in (self.requeues, self.deletes, self.edits))
