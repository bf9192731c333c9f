"""Putting right what the maintenance of release 0.1.0 has done to the jobs of reserved tasks.

It runs none of them. But if it fails one as lost, it enqueues no `on_failure` job. And it deletes
one that has stored steps, if that is in the way of its schedule's next job.
"""

from sqlalchemy import ColumnElement, exists, func, or_, select

from stoker.storage.queue import failure_handlers, transitions
from stoker.storage.queue.reserved_tasks import IS_RESERVED
from stoker.storage.queue.steps import HAS_STEPS
from stoker.storage.queue.transitions import Transition
from stoker.storage.schema.queue import events, jobs, pauses, servers, tasks
from stoker.storage.transaction import Transaction, has_state_unindexed, in_state
from stoker.values.states import State

_RESTORED = "Restored, because a job with stored steps does not give way."
_OWN_EVENT = exists().where(events.c.job_id == jobs.c.id, events.c.run == jobs.c.run)
_RESERVED_AT = select(pauses.c.reserved_at).where(pauses.c.name == jobs.c.task, IS_RESERVED)
_LACKS_HANDLER = (
    (jobs.c.error_type == "ServerLost")
    & exists().where(tasks.c.name == jobs.c.task, tasks.c.on_failure.is_not(None))
    & ~_OWN_EVENT.where(events.c.message.contains(failure_handlers.NOTE, autoescape=True))
)
_HAS_GIVEN_WAY = (
    jobs.c.schedule_id.is_not(None)
    & HAS_STEPS
    & _OWN_EVENT.where(events.c.kind == "gave_way", events.c.at == jobs.c.finished_at)
)
_FAULTS = {State.FAILED: _LACKS_HANDLER, State.DELETED: _HAS_GIVEN_WAY}


def find(tx: Transaction, since: float) -> list[int]:
    """The jobs to repair, of those that finished since then and while such a server ran."""
    first_reserved = select(func.min(pauses.c.reserved_at)).scalar_subquery()
    last_seen = func.max(func.coalesce(servers.c.ended_at, tx.now))
    overlap = select(first_reserved, last_seen).where(servers.c.revision.is_(None))
    start, end = tx.execute(overlap).one()
    if start is None or end is None:
        return []
    during = (
        jobs.c.listed_at.between(max(start, since), end),
        jobs.c.listed_at >= _RESERVED_AT.scalar_subquery(),
    )
    queries = (select(jobs.c.id).where(in_state(s), *during, f) for s, f in _FAULTS.items())
    return [job_id for query in queries for job_id in tx.execute(query).scalars()]


def repair(tx: Transaction, job_ids: list[int]) -> None:
    given = tx.among(jobs.c.id, job_ids)
    # Another server may be doing the same. Only a later statement sees what it has committed.
    locked = [job.id for job in transitions.lock(tx, given, wait=True)]
    faulty = transitions.lock(tx, tx.among(jobs.c.id, locked), _is_faulty())
    failed = [job for job in faulty if job.state == State.FAILED]
    notes = failure_handlers.enqueue_for(tx, failure_handlers.find(tx, [j.id for j in failed])())
    transitions.apply(tx, [Transition(job, None, "handled", notes[job.id]) for job in failed])
    deleted = (job for job in faulty if job.state == State.DELETED)
    transitions.apply(
        tx,
        [
            Transition(job, State.SCHEDULED, "restored", _RESTORED, {"waits_for": job.waits_for})
            for job in deleted
        ],
    )


def _is_faulty() -> ColumnElement[bool]:
    return or_(*(has_state_unindexed(state) & fault for state, fault in _FAULTS.items()))
