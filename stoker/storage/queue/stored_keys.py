"""Making stored jobs' limit keys again from their arguments, after a deploy has changed a limit."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Executable, select, text

from stoker.errors import ArgumentError
from stoker.serialization.limit_keys import key_version, limit_key
from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.queue import limits, step_size, tasks
from stoker.storage.queue.lanes import EnqueuedJob
from stoker.storage.schema.queue import ENQUEUED, events, jobs
from stoker.storage.transaction import Transaction, in_state
from stoker.values.runs import Lane
from stoker.values.states import State
from stoker.values.task_spec import Rate, TaskSpec

#: Earlier starts are looked for among this many of the latest successes, and of the latest events.
_RECENT = 20_000


def update(
    tx: Transaction, template: str, defaults: Mapping[str, Any], ids: Sequence[int]
) -> dict[int, str]:
    """Return the jobs' new keys, and store them unless another transaction has locked the job."""
    # The lock comes first, so that the arguments cannot change after they are read.
    locking = select(jobs.c.id).where(tx.among(jobs.c.id, ids))
    locked = tx.execute(locking.with_for_update(key_share=True, skip_locked=True)).scalars().all()
    keys, version = dict(_keys(tx, template, defaults, ids)), key_version(template, defaults)
    tx.update_rows(jobs, [{"id": n, "limit_key": keys[n], "key_version": version} for n in locked])
    return keys


def following(
    tx: Transaction, lane: Lane, after: EnqueuedJob, count: int, version: int
) -> Callable[[], list[tuple[Any, ...]]]:
    """Of the lane's next `count` jobs, in order: those with another key version, and the last."""
    given = lane._asdict() | {"rank": after.rank, "due_at": after.due_at, "id": after.id}
    return tx.request(_following(tx.dialect), **given, count=count, version=version).rows


def recount_starts(tx: Transaction, declared: Sequence[tasks.TaskDeclaration]) -> None:
    """Count recent starts anew for each rate that has a new key or a longer period.

    Call it before these declarations replace the stored ones.
    """
    known = tasks.known(tx, [each.spec.name for each in declared if each.spec.rates()])
    starts: Counter[limits.Start] = Counter()
    for task in (each for each in declared if each.spec.name in known):
        spec, old = task.spec, known[task.spec.name].spec
        has_new_key = spec.limit_key not in (None, old.limit_key)
        if spec.rate and old.rate and (has_new_key or spec.rate.period > old.rate.period):
            times, keys = _started(tx, spec, spec.rate), dict[int, str]()
            if spec.limit_key:
                keys = dict(_keys(tx, spec.limit_key, task.defaults, [n for n, _ in times]))
            starts.update((spec.name, spec.rate, keys.get(n, ""), at) for n, at in times)
        periods = {limit.name: limit.rate.period for limit in old.limits if limit.rate}
        for limit in spec.limits:
            if (rate := limit.rate) and rate.period > periods.get(limit.name, rate.period):
                name, times = limits.stored_name(limit), _started(tx, spec, rate)
                starts.update((name, rate, k, at) for _, at in times for k in ("", spec.name))
    limits.store_starts(tx, starts, add=False)


def _started(tx: Transaction, spec: TaskSpec, rate: Rate) -> list[tuple[int, float]]:
    """The job and the time of each start within the period. Any but a success has an event."""
    since = tx.now - rate.period
    of_jobs = select(*jobs.c["id", "task", "started_at"]).where(jobs.c.listed_at > since)
    of_jobs = of_jobs.order_by(jobs.c.listed_at.desc())
    task = select(jobs.c.task).where(jobs.c.id == events.c.job_id).scalar_subquery()
    of_events = select(events.c.job_id, task, events.c.started_at).order_by(events.c.id.desc())
    queries = [of_jobs.where(in_state(each)) for each in (State.PROCESSING, State.SUCCEEDED)]
    rows = (row for query in (*queries, of_events) for row in tx.execute(query.limit(_RECENT)))
    return list({(n, at) for n, name, at in rows if name == spec.name and at and at > since})


def _keys(
    tx: Transaction, template: str, defaults: Mapping[str, Any], ids: Sequence[int]
) -> Iterator[tuple[int, str]]:
    while part := step_size.jobs_that_fit(tx, ids):
        query = select(*jobs.c["id", "args", "limit_key"]).where(tx.among(jobs.c.id, part))
        for job_id, args, old_key in tx.execute(query).all():
            try:
                key = limit_key(template, args, defaults)
            except (ArgumentError, TypeError, ValueError):
                # If the parameter was only renamed, the old key is still the right one.
                key = old_key
            yield job_id, key or "#"
        ids = ids[len(part) :]


@per_dialect
def _following(dialect: Dialect) -> Executable:
    later = ["(rank, due_at, id) > (:rank, :due_at, :id)"]
    if not dialect.seeks_by_id:
        same_time = "rank = :rank AND due_at = :due_at AND id > :id"
        later = [same_time, "rank = :rank AND due_at > :due_at", "rank > :rank"]
    query = f"""
        SELECT rank, due_at, id, key_version FROM stoker_jobs
        WHERE {ENQUEUED} AND queue = :queue AND task = :task AND handling = :handling AND
    """
    stretch = " UNION ALL ".join(query + each for each in later)
    return text(f"""
        WITH stretch AS ({stretch} ORDER BY rank, due_at, id LIMIT :count)
        SELECT * FROM stretch WHERE coalesce(key_version, -1) <> :version UNION
        SELECT * FROM (SELECT * FROM stretch ORDER BY rank DESC, due_at DESC, id DESC LIMIT 1) last
        ORDER BY rank, due_at, id
    """)
