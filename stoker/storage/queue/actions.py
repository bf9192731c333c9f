"""Requeue and Delete. A job that has changed since the operator saw it is skipped."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import select

from stoker.storage.queue import limits, servers, step_size, transitions
from stoker.storage.queue.batches import reopen_batches
from stoker.storage.queue.stale_links import mark_stale
from stoker.storage.queue.transitions import LockedJob, Transition
from stoker.storage.schema.queue import jobs
from stoker.storage.transaction import Transaction, sql
from stoker.values.actions import SkipCode, SkipReason, Target
from stoker.values.servers import Liveness
from stoker.values.states import FINISHED, Action, State

#: How many jobs one transaction changes: enough to be quick, too few to hold up the queue.
JOBS_PER_STEP = 500


@dataclass(frozen=True, slots=True)
class StepResult:
    """What one transaction did. `ActionResult` explains the fields."""

    changed: list[int] = field(default_factory=list)
    stopping: list[int] = field(default_factory=list)
    skipped: dict[int, SkipReason] = field(default_factory=dict)

    @property
    def locked(self) -> set[int]:
        """The skipped jobs that another transaction holds. They are worth another try."""
        return {job_id for job_id, why in self.skipped.items() if why.code is SkipCode.LOCKED}

    @property
    def skipped_for_good(self) -> dict[int, SkipReason]:
        return {each: why for each, why in self.skipped.items() if why.code is not SkipCode.LOCKED}


def next_step(tx: Transaction, targets: Sequence[Target]) -> Sequence[Target]:
    """The first of these targets, as many as one transaction should change."""
    ids = [target.id for target in targets[:JOBS_PER_STEP]]
    return targets[: len(step_size.jobs_to_update(tx, ids))]


def act(
    tx: Transaction,
    action: Action,
    targets: Sequence[Target],
    actor: str,
    due_times: Sequence[float] | None = None,
    *,
    retries_only: bool = False,
) -> StepResult:
    """Apply the action to each target, or skip it.

    `due_times` gives each requeued target a due time other than now. With `retries_only`, a
    Scheduled job is skipped unless it is waiting for a retry.
    """
    ids = [target.id for target in targets]
    locked = {job.id: job for job in transitions.lock(tx, tx.among(jobs.c.id, ids))}
    busy = transitions.existing(tx, jobs, [job_id for job_id in ids if job_id not in locked])
    running = [job.server_id for job in locked.values() if job.state == State.PROCESSING]
    owners = servers.by_id(tx, running)
    holders = _key_holders(tx, list(locked.values())) if action == Action.REQUEUE else {}

    result = StepResult()
    planned, held_slots = [], []
    for position, target in enumerate(targets):
        job = locked.get(target.id)
        if job is None:
            code = SkipCode.LOCKED if target.id in busy else SkipCode.NOT_FOUND
            result.skipped[target.id] = SkipReason(code)
            continue
        owner = owners.get(job.server_id) if job.state == State.PROCESSING else None
        on_live_server = owner is not None and owner.liveness(tx.now) == Liveness.ALIVE
        skip = _mismatch(job, target, retries_only) or _redundant(
            action, job, target, on_live_server
        )
        if not skip and action == Action.REQUEUE and _wants_key(job):
            holder = holders.setdefault((job.task, job.unique_key), job.id)
            if holder != job.id:
                skip = SkipReason(SkipCode.UNIQUE_KEY_HELD, (holder,))
        if skip:
            result.skipped[job.id] = skip
            continue
        result.changed.append(job.id)
        if on_live_server:
            result.stopping.append(job.id)
            planned.append(_request_stop(job, action, actor))
            continue
        if owner is not None and owner.ended_at is None:
            # A silent server may only be cut off, and still be running the job.
            lease_ends_at = min(owner.seen_at, tx.now) + owner.server_timeout
            held_slots.append((job.task, job.limit_key or "", lease_ends_at))
        due_at = due_times[position] if due_times else tx.now
        planned.append(
            _delete(job, actor) if action == Action.DELETE else _requeue(job, actor, due_at, tx.now)
        )

    limits.hold_slots(tx, held_slots)
    transitions.apply(tx, planned)
    if action == Action.REQUEUE:
        # Their batches and children had counted these jobs as ended.
        reopened = [each.job for each in planned if each.job.state in FINISHED or each.job.stranded]
        reopen_batches(tx, {job.batch_id for job in reopened if job.batch_id})
        mark_stale(tx, parent_ids=[job.id for job in reopened])
    return result


def _mismatch(job: LockedJob, target: Target, retries_only: bool) -> SkipReason | None:
    """How the job differs from what the operator saw, if it does."""
    if retries_only and job.state == State.SCHEDULED and not job.failures:
        return SkipReason(SkipCode.NOT_A_RETRY)
    if target.state is not None and job.state != target.state:
        seen = "a retry" if retries_only and target.state == State.SCHEDULED else target.state
        return SkipReason(SkipCode.OTHER_STATE, (job.state, seen))
    if target.run is not None and job.run != target.run:
        return SkipReason(SkipCode.OTHER_RUN)
    return None


def _redundant(
    action: Action, job: LockedJob, target: Target, on_live_server: bool
) -> SkipReason | None:
    """Why the action would only repeat what has already happened, if it would."""
    if on_live_server and job.stop_request == action:
        return SkipReason(SkipCode.ALREADY_STOPPING)
    if job.state == (State.DELETED if action == Action.DELETE else State.ENQUEUED):
        return SkipReason(SkipCode.ALREADY_IN_STATE, (job.state,))
    if action == Action.REQUEUE and job.state == State.SUCCEEDED and target.state is None:
        return SkipReason(SkipCode.SUCCEEDED)
    return None


def _request_stop(job: LockedJob, action: Action, actor: str) -> Transition:
    message = f"{action.title()} requested by {actor}; its server is told to stop it."
    return Transition(job, None, "stop_requested", message, {"stop_request": action}, actor=actor)


def _delete(job: LockedJob, actor: str) -> Transition:
    return Transition(job, State.DELETED, "deleted", f"Deleted by {actor}.", actor=actor)


def _requeue(job: LockedJob, actor: str, due_at: float, now: float) -> Transition:
    changes = transitions.reset_attempts(
        job, max(due_at, now), holds_key=job.holds_key or _wants_key(job)
    )
    state = State.SCHEDULED if due_at > now else State.ENQUEUED
    return Transition(job, state, "requeued", f"Requeued by {actor}.", changes, actor=actor)


def _wants_key(job: LockedJob) -> bool:
    # Requeueing an unfinished job is like a retry, which never collides with a duplicate.
    return job.unique_key is not None and job.state in FINISHED


def _key_holders(tx: Transaction, wanting: list[LockedJob]) -> dict[tuple[str, str | None], int]:
    """By task and unique key, the jobs that hold the keys which these jobs would take."""
    wanting = list(filter(_wants_key, wanting))
    if not wanting:
        return {}
    # A duplicate in a caller's open transaction is invisible here, but would block our update.
    tx.dialect.limit_lock_wait(tx.connection, 0.2)
    holding = select(jobs.c.task, jobs.c.unique_key, jobs.c.id).where(
        sql("holds_key"),
        tx.among(jobs.c.task, list({job.task for job in wanting})),
        tx.among(jobs.c.unique_key, [job.unique_key for job in wanting]),
    )
    return {(task, key): job_id for task, key, job_id in tx.execute(holding)}
