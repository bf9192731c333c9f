"""Every way in which a job leaves the Processing state."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Update, and_, exists, null, select

from stoker.error_info import ErrorInfo
from stoker.storage.dialects.base import Dialect, Reply, per_dialect
from stoker.storage.queue import failure_handlers, run_stats, steps, transitions, waits
from stoker.storage.queue.run_reports import update_running
from stoker.storage.queue.servers import by_id as servers_by_id
from stoker.storage.queue.transitions import LockedJob, Transition
from stoker.storage.schema.queue import events, jobs, servers
from stoker.storage.transaction import Transaction, has_state_unindexed, in_state, sql
from stoker.values.runs import Outcome, Run
from stoker.values.states import Action, Isolation, State
from stoker.values.task_spec import has_rescue_left
from stoker.values.text import plural
from stoker.values.times import humanise

#: A job that has lost this many servers may be killing them, so a server runs one such at a time.
_QUARANTINE_AFTER = 2
_RESCUES_PER_STEP = 2_000


def record(tx: Transaction, runs: Sequence[Run]) -> list[Run]:
    """Store how these runs ended. Return the superseded runs, whose outcomes were dropped."""
    succeeded = Outcome.SUCCEEDED.value
    successes = [run for run in runs if run.outcome == succeeded]
    others = [run for run in runs if run.outcome != succeeded]
    reply = succeed(tx, successes) if successes else None
    handlers = failure_handlers.find(tx, [run.job_id for run in others if _may_fail(run)])
    # These statements travel together, so the count is read after the lock.
    locked = _lock(tx, others)
    if reply and reply.count() < len(successes):
        refused = _not_succeeded(tx, successes)
        others += refused
        locked |= _lock(tx, refused)
    planned, ended, waiting, stale = [], [], [], []
    for run in others:
        job = locked.get(run.job_id)
        if job and job.state == State.PROCESSING and job.run == run.number:
            planned.append(_end_run(job, run, tx.now))
            ended.append(run)
            waiting += [run] if run.wait and job.stop_request is None else []
        elif job and run.outcome != Outcome.UNSTARTED:
            stale.append((job, run))
    superseded = _not_yet_recorded(tx, stale)
    planned += [_supersede(job, run) for job, run in superseded]
    failure_handlers.apply(tx, planned, handlers)
    waits.store(tx, waiting)
    run_stats.add(tx, ended)
    return [run for _, run in superseded]


def succeed(tx: Transaction, runs: Sequence[Run]) -> Reply:
    """Mark the jobs as Succeeded, which cancels a pending Requeue.

    If the reply counts fewer jobs than runs, `record` must deal with the rest.
    """
    columns: dict[str, list[Any]] = {
        "id": [run.job_id for run in runs],
        "run": [run.number for run in runs],
        "started_at": [run.started_at for run in runs],
        "finished_at": [run.finished_at for run in runs],
        "result": [run.result for run in runs],
    }
    return run_stats.add_successes(tx, _success(tx.dialect), tx.dialect.bind_rows(columns), runs)


def release_unacknowledged(tx: Transaction, server_id: int, ids: Collection[int]) -> None:
    """Enqueue again the jobs of a claim that committed, but whose reply the server never got."""
    mine = and_(has_state_unindexed(State.PROCESSING), jobs.c.server_id == server_id)
    locked = transitions.lock(tx, tx.among(jobs.c.id, list(ids)), mine)
    transitions.apply(tx, [_return_unstarted(job, tx.now) for job in locked])


def has_orphans(tx: Transaction) -> bool:
    return tx.execute(_ANY_ORPHAN).first() is not None


def rescue_orphans(tx: Transaction) -> list[int]:
    """Requeue the Processing jobs whose server has ended, using no retry."""
    # This is separate from declaring a server dead, since its last claim may commit after that.
    orphans = transitions.lock(tx, _ORPHANED, limit=_RESCUES_PER_STEP)
    handlers = failure_handlers.find(tx, [job.id for job in orphans])
    owners = servers_by_id(tx, [job.server_id for job in orphans])
    # A job that makes progress deserves more rescues.
    advanced = steps.stored_in_last_run(tx, [job.id for job in orphans if job.losses])
    planned = []
    for job in (job._replace(losses=0) if job.id in advanced else job for job in orphans):
        owner = owners.get(job.server_id)
        rescue = _rescue(job, f"Server {owner.name if owner else job.server_id} was lost")
        since = owner.seen_at if owner and owner.declared_dead else None
        planned.append(replace(_or_as_requested(rescue, tx.now), silent_since=since))
    failure_handlers.apply(tx, planned, handlers)
    return [job.id for job in orphans]


def _may_fail(run: Run) -> bool:
    """Whether its job may fail for good."""
    if run.outcome == Outcome.FAILED:
        return run.retry_in is None
    return run.outcome in (Outcome.LOST, Outcome.RELEASED)


def _lock(tx: Transaction, runs: Sequence[Run]) -> dict[int, LockedJob]:
    if not runs:
        return {}
    wanted = tx.among(jobs.c.id, [run.job_id for run in runs])
    return {job.id: job for job in transitions.lock(tx, wanted, wait=True)}


def _not_succeeded(tx: Transaction, runs: Sequence[Run]) -> list[Run]:
    stored = select(jobs.c.id, jobs.c.run).where(
        tx.among(jobs.c.id, [run.job_id for run in runs]), has_state_unindexed(State.SUCCEEDED)
    )
    accepted = set(map(tuple, tx.execute(stored)))
    return [run for run in runs if (run.job_id, run.number) not in accepted]


@per_dialect
def _success(dialect: Dialect) -> Update:
    running, given = update_running(dialect, ("id", "run", "started_at", "finished_at", "result"))
    return running.where(sql("coalesce(stop_request, '') <> 'delete'")).values(
        state=sql("'succeeded'"),
        started_at=given["started_at"],
        finished_at=given["finished_at"],
        listed_at=given["finished_at"],
        result=given["result"],
        holds_key=sql("false"),
        **{name: null() for name in ("stop_request", "checkpoint", *transitions.NO_ERROR)},
    )


def _end_run(job: LockedJob, run: Run, now: float) -> Transition:
    if run.outcome == Outcome.UNSTARTED:
        return _return_unstarted(job, now)
    job = job._replace(started_at=run.started_at)
    if run.outcome == Outcome.FAILED:
        transition = _fail(job, run)
    elif run.outcome == Outcome.LOST:
        transition = _rescue(job, run.note)
    elif run.outcome == Outcome.WAITING:
        transition = waits.begin(job, run)
    elif run.outcome == Outcome.SUCCEEDED:
        # Only a pending Delete keeps a current run's success from being stored.
        message = transitions.FINISHED_BEFORE_STOP
        transition = Transition(job, State.SUCCEEDED, None, message, {"result": run.result})
    else:
        transition = _release(job, run)
    return _or_as_requested(replace(transition, at=run.finished_at, step=run.step), now)


def _fail(job: LockedJob, run: Run) -> Transition:
    assert run.error is not None
    changes = transitions.failure_columns(run.error) | {"failures": job.failures + 1}
    if run.retry_in is not None:
        changes["due_at"] = run.finished_at + run.retry_in
        state, message = State.SCHEDULED, f"retrying in {humanise(run.retry_in)}"
    elif run.discard:
        state, message = State.DELETED, "deleted, as its task asks when no retry is left"
    else:
        state, message = State.FAILED, "it will not be retried"
    message = f"Attempt {run.attempt} failed; {message}. {run.note}".strip()
    return Transition(job, state, "failed", message, changes, run.error)


def _return_unstarted(job: LockedJob, now: float) -> Transition:
    return _or_as_requested(Transition(job, State.ENQUEUED, None), now)


def _release(job: LockedJob, run: Run) -> Transition:
    if job.rescues == 0:
        error = ErrorInfo("Interrupted", f"{run.note}, and it runs at most once.")
        return _fail_without_retry(job, "interrupted", error)
    changes = {"handling": max(job.handling, run.isolation)}
    return Transition(job, State.ENQUEUED, "interrupted", f"{run.note}; no retry is used.", changes)


def _rescue(job: LockedJob, what_happened: str) -> Transition:
    losses = job.losses + 1
    if not has_rescue_left(job.losses, job.rescues):
        lost = f"Lost {plural(losses, 'server')} while running this job"
        error = ErrorInfo("ServerLost", f"{what_happened}. {lost}; rescues={job.rescues}.")
        return _fail_without_retry(job, "lost", error, losses=losses)
    handling = min(job.handling, Isolation.OWN_PROCESS)
    if losses >= min(_QUARANTINE_AFTER, job.rescues):
        handling = Isolation.QUARANTINED
    message = f"{what_happened}; rescued with no retry used."
    changes = {"losses": losses, "handling": handling}
    return Transition(job, State.ENQUEUED, "lost", message, changes)


def _fail_without_retry(job: LockedJob, kind: str, error: ErrorInfo, **more: int) -> Transition:
    changes = transitions.failure_columns(error) | more
    return Transition(job, State.FAILED, kind, error.message, changes, error)


def _or_as_requested(transition: Transition, now: float) -> Transition:
    """Return the transition, or the Requeue or Delete that an operator has requested instead."""
    job = transition.job
    if job.stop_request is None:
        return transition
    # Keep the error if the job failed by itself. Being stopped is not an error.
    error = transition.error if transition.kind == "failed" else None
    ended = transition.message if transition.state == State.SUCCEEDED else "Its run ended"
    if job.stop_request == Action.DELETE:
        state, kind = State.DELETED, "deleted"
        changes = transitions.failure_columns(error) if error else {}
        if transition.state == State.SUCCEEDED:
            # Restore makes it Succeeded, with its result.
            changes = transition.changes | transitions.NO_ERROR
    else:
        state, kind = State.ENQUEUED, "requeued"
        changes = transitions.reset_attempts(job, now, holds_key=job.holds_key)
    message = f"{ended}; {kind} as requested."
    return Transition(
        job, state, kind, message, changes, error, at=transition.at, step=transition.step
    )


def _supersede(job: LockedJob, run: Run) -> Transition:
    during_run = job._replace(run=run.number, server_id=run.server_id, started_at=run.started_at)
    message = "This run was superseded: the job had moved on, so its outcome was dropped."
    return Transition(during_run, None, "superseded", message, error=run.error)


def _not_yet_recorded(
    tx: Transaction, stale: list[tuple[LockedJob, Run]]
) -> list[tuple[LockedJob, Run]]:
    """Leave out the runs that an earlier try did store, although its reply was lost."""
    if not stale:
        return []
    past = select(events.c.job_id, events.c.run, events.c.started_at).where(
        tx.among(events.c.job_id, [job.id for job, _ in stale]), events.c.started_at.is_not(None)
    )
    # The start time identifies the run's own outcome. A rescue's event has the claim's time.
    starts: dict[tuple[int, int], list[float]] = {}
    for job_id, number, started_at in tx.execute(past):
        starts.setdefault((job_id, number), []).append(started_at)
    return [
        (job, run)
        for job, run in stale
        if all(abs(at - run.started_at) > 1e-6 for at in starts.get((job.id, run.number), []))
    ]


_ORPHANED = and_(
    in_state(State.PROCESSING),
    ~exists().where(servers.c.id == jobs.c.server_id, servers.c.ended_at.is_(None)),
)
_ANY_ORPHAN = select(jobs.c.id).where(_ORPHANED).limit(1)
