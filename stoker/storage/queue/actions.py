"""Operators' actions on jobs. A job that has changed since the operator saw it is skipped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from stoker.storage.queue import (
    edits,
    limits,
    restarts,
    restores,
    servers,
    step_size,
    transitions,
    unique_keys,
    waits,
)
from stoker.storage.queue.batches import reopen_batches
from stoker.storage.queue.stale_links import mark_stale
from stoker.storage.queue.transitions import LockedJob, Transition
from stoker.storage.schema.queue import jobs
from stoker.storage.transaction import Transaction
from stoker.values.actions import NO_EDIT, Edit, SkipCode, SkipReason, Target
from stoker.values.servers import Liveness, ServerRecord
from stoker.values.states import FINISHED, Action, State, UniqueUntil
from stoker.values.steps import Kind

#: How many jobs one transaction changes: enough to be quick, too few to hold up the queue.
JOBS_PER_STEP = 1_000


@dataclass(frozen=True, slots=True)
class Instruction:
    """What to do to each target, and in whose name."""

    action: Action
    actor: str
    edit: Edit = NO_EDIT
    #: For a Requeue with corrected arguments: the columns to change, and the arguments' names.
    columns: Mapping[str, Any] = field(default_factory=dict)
    corrected: Sequence[str] = ()
    #: For a Requeue: the position and the name of the first of the job's steps that it discards.
    from_position: int | None = None
    from_step: str = ""
    #: For a Delete: whether the unfinished children of the jobs' fan-outs follow them.
    children: bool = False
    #: Whether to skip a Scheduled job unless it is waiting for a retry.
    retries_only: bool = False
    #: Whether to skip a job that has finished.
    unfinished_only: bool = False


@dataclass(frozen=True, slots=True)
class StepResult:
    """What one transaction did. `ActionResult` explains the fields."""

    changed: list[int] = field(default_factory=list)
    stopping: list[int] = field(default_factory=list)
    skipped: dict[int, SkipReason] = field(default_factory=dict)

    @property
    def locked(self) -> set[int]:
        """The skipped jobs that another transaction holds. They are worth another try."""
        return self.skipped.keys() - self.skipped_for_good.keys()

    @property
    def skipped_for_good(self) -> dict[int, SkipReason]:
        return {each: why for each, why in self.skipped.items() if why.code is not SkipCode.LOCKED}


def next_step(tx: Transaction, targets: Sequence[Target]) -> Sequence[Target]:
    """The first of these targets, as many as one transaction should change."""
    ids = [target.id for target in targets[:JOBS_PER_STEP]]
    return targets[: len(step_size.jobs_to_update(tx, ids))]


def act(
    tx: Transaction,
    instruction: Instruction,
    targets: Sequence[Target],
    due_times: Sequence[float] | None = None,
) -> StepResult:
    """Apply the instruction to each target, or skip it.

    `due_times` gives each requeued target a due time other than now.
    """
    ids = [target.id for target in targets]
    locked = {job.id: job for job in transitions.lock(tx, tx.among(jobs.c.id, ids))}
    busy = transitions.existing(tx, jobs, [job_id for job_id in ids if job_id not in locked])
    planner = _Planner(tx, instruction, list(locked.values()))

    result = StepResult()
    planned = []
    for position, target in enumerate(targets):
        if job := locked.get(target.id):
            plan = planner.plan(job, target, due_times[position] if due_times else tx.now)
        else:
            plan = SkipReason(SkipCode.LOCKED if target.id in busy else SkipCode.NOT_FOUND)
        if isinstance(plan, SkipReason):
            result.skipped[target.id] = plan
            continue
        planned.append(plan)
        result.changed.append(target.id)
        if "stop_request" in plan.changes:
            result.stopping.append(target.id)

    limits.hold_slots(tx, planner.slots_in_doubt(planned))
    transitions.apply(tx, planned)
    restarts.update_steps(tx, planned, instruction.from_position)
    _tell_relatives(tx, planned)
    return result


def mismatch(state: str, run: int, stop_request: str | None, target: Target) -> SkipReason | None:
    """How a job differs from what the operator saw, if it does."""
    being_deleted = target.state == State.DELETED and stop_request == Action.DELETE
    if target.state not in (None, state) and not being_deleted:
        return SkipReason(SkipCode.OTHER_STATE, (state, target.state))
    if target.run not in (None, run):
        return SkipReason(SkipCode.OTHER_RUN)
    return None


def is_unnamed_success(target: Target, was: str | None) -> bool:
    """Requeue repeats a success, deleted since or not, only if the job's state is named."""
    return target.state is None and was == State.SUCCEEDED


class _Planner:
    """Decides what an instruction does to each of some locked jobs."""

    def __init__(self, tx: Transaction, instruction: Instruction, locked: list[LockedJob]) -> None:
        self._instruction, self._now = instruction, tx.now
        running = [job.server_id for job in locked if job.state == State.PROCESSING]
        self._servers = servers.by_id(tx, running)
        revives = instruction.action in (Action.REQUEUE, Action.RESTORE)
        finished = [job for job in locked if revives and job.state in FINISHED]
        keyless = [job for job in locked if revives and job.unique_key and not job.holds_key]
        self._key_holders = unique_keys.taken(tx, keyless)
        deleted = [job.id for job in finished if job.state == State.DELETED]
        self._deletions = restores.deletions(tx, deleted)

    def plan(self, job: LockedJob, target: Target, due_at: float) -> Transition | SkipReason:
        instruction, deletion = self._instruction, self._deletions.get(job.id)
        if skip := self._mismatch(job, target):
            return skip
        if instruction.action == Action.EDIT:
            return edits.plan(job, instruction.edit, instruction.actor, self._now)
        if instruction.action == Action.WAKE:
            return self._wake(job)
        if instruction.action == Action.RESTORE:
            plan = restores.plan(job, deletion, instruction.actor, self._now)
        elif instruction.action == Action.DELETE:
            plan = self._delete(job)
        elif is_unnamed_success(target, deletion.state if deletion else job.state):
            return SkipReason(SkipCode.HAD_SUCCEEDED if deletion else SkipCode.SUCCEEDED)
        else:
            plan = self._requeue(job, due_at, deletion.state if deletion else job.state)
        if isinstance(plan, SkipReason):
            return plan
        if plan.state and (owner := self._owner(job)):
            plan = replace(plan, silent_since=owner.seen_at)
        if plan.changes.get("holds_key") and not job.holds_key:
            holder = self._key_holders.setdefault((job.task, job.unique_key), job.id)
            if holder != job.id:
                return SkipReason(SkipCode.UNIQUE_KEY_HELD, (holder,))
        return plan

    def slots_in_doubt(self, planned: list[Transition]) -> list[tuple[str, str, float]]:
        """A silent server may only be cut off, and still be running the jobs taken from it."""
        return [
            (job.task, job.limit_key or "", min(owner.seen_at, self._now) + owner.server_timeout)
            for job in (each.job for each in planned if each.state)
            if (owner := self._owner(job)) and owner.ended_at is None
        ]

    def _mismatch(self, job: LockedJob, target: Target) -> SkipReason | None:
        if self._instruction.unfinished_only and job.state in FINISHED:
            return SkipReason(SkipCode.ALREADY_IN_STATE, (job.state,))
        if self._instruction.retries_only and target.state == State.SCHEDULED:
            if job.state != State.SCHEDULED:
                return SkipReason(SkipCode.OTHER_STATE, (job.state, "a retry"))
            if not job.failures or job.waits_for:
                return SkipReason(SkipCode.NOT_A_RETRY)
        return mismatch(job.state, job.run, job.stop_request, target)

    def _wake(self, job: LockedJob) -> Transition | SkipReason:
        actor = self._instruction.actor
        if job.waits_for and job.state == State.SCHEDULED:
            return waits.woken(job, min(job.due_at, self._now), f"Woken by {actor}.", actor)
        if job.waits_for and job.state == State.AWAITING:
            is_signal = Kind.of(job.waits_for) == Kind.SIGNAL
            return SkipReason(SkipCode.NEEDS_SIGNAL if is_signal else SkipCode.NEEDS_CHILDREN)
        return SkipReason(SkipCode.NOT_ASLEEP, (job.state,))

    def _delete(self, job: LockedJob) -> Transition | SkipReason:
        if job.state == State.DELETED:
            return SkipReason(SkipCode.ALREADY_IN_STATE, (job.state,))
        if self._is_on_live_server(job):
            return self._request_stop(job)
        actor = self._instruction.actor
        return Transition(job, State.DELETED, "deleted", f"Deleted by {actor}.", actor=actor)

    def _requeue(self, job: LockedJob, due_at: float, was: str | None) -> Transition | SkipReason:
        instruction = self._instruction
        is_altered = bool(instruction.columns) or instruction.from_position is not None
        if job.state == State.PROCESSING and is_altered:
            return SkipReason(SkipCode.STILL_RUNNING)
        if job.state == State.ENQUEUED and not is_altered:
            return SkipReason(SkipCode.ALREADY_IN_STATE, (job.state,))
        if self._is_on_live_server(job):
            return self._request_stop(job)
        # Requeueing an unfinished job is like a retry, which never collides with a duplicate.
        takes_key = job.state in FINISHED or job.unique_until == UniqueUntil.FINISHED
        holds_key = job.holds_key or (job.unique_key is not None and takes_key)
        changes = transitions.reset_attempts(job, max(due_at, self._now), holds_key=holds_key)
        message = f"Requeued by {instruction.actor}."
        if is_altered or was == State.SUCCEEDED:
            # A checkpoint, like a step, records progress that no longer counts.
            changes |= {**instruction.columns, "checkpoint": None, restarts.COLUMN: job.run}
        if instruction.columns:
            message += f" Changed arguments: {', '.join(instruction.corrected)}."
        if instruction.from_step:
            message += f' It starts from the step "{instruction.from_step}".'
        state = State.SCHEDULED if due_at > self._now else State.ENQUEUED
        return Transition(job, state, "requeued", message, changes, actor=instruction.actor)

    def _request_stop(self, job: LockedJob) -> Transition | SkipReason:
        action, actor = self._instruction.action, self._instruction.actor
        if job.stop_request == action:
            return SkipReason(SkipCode.ALREADY_STOPPING)
        message = f"{action.title()} requested by {actor}; its server is told to stop it."
        changes = {"stop_request": action}
        return Transition(job, None, "stop_requested", message, changes, actor=actor)

    def _owner(self, job: LockedJob) -> ServerRecord | None:
        return self._servers.get(job.server_id) if job.state == State.PROCESSING else None

    def _is_on_live_server(self, job: LockedJob) -> bool:
        owner = self._owner(job)
        return owner is not None and owner.liveness(self._now) == Liveness.ALIVE


def _tell_relatives(tx: Transaction, planned: list[Transition]) -> None:
    """Batches and children have counted a finished or stranded job as ended."""
    revived = [
        each.job
        for each in planned
        if each.state not in (None, State.DELETED, State.FAILED)
        and (each.job.state in FINISHED or each.job.stranded)
    ]
    reopen_batches(tx, {job.batch_id for job in revived if job.batch_id})
    # A job that goes back to Awaiting must be judged again: its parents may have ended meanwhile.
    awaiting = [each.job.id for each in planned if each.state == State.AWAITING]
    mark_stale(tx, parent_ids=[job.id for job in revived], child_ids=awaiting)
