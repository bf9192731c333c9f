"""Reading and storing what jobs remember between their runs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Double,
    Executable,
    Select,
    bindparam,
    delete,
    exists,
    func,
    select,
)

from stoker.storage.database import Database
from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.schema.queue import jobs, steps
from stoker.storage.transaction import Transaction, has_state_unindexed, is_given, sql
from stoker.values.states import State
from stoker.values.steps import Kind, Record, Status

#: Whether the job of the enclosing query has stored any call.
HAS_STEPS = exists().where(steps.c.job_id == jobs.c.id)


class Finished(NamedTuple):
    """A call that a run has completed."""

    job_id: int
    run: int
    key: str
    name: str
    position: int
    seconds: float
    value: str | None


@dataclass(slots=True)
class Stored:
    """All that a job remembers."""

    #: The run that may store more, or None if the job is not running.
    run: int | None = None
    restarted_after: int = 0
    records: dict[str, Record] = field(default_factory=dict)


def read(database: Database, job_ids: Sequence[int]) -> list[Stored]:
    """One query reads the records of all these jobs."""
    found = {job_id: Stored() for job_id in job_ids}
    with database.callers.left_out(), database.autocommit() as tx:
        rows = tx.fetch(_records(tx.dialect), **tx.dialect.bind_rows({"id": list(found)}))
    for job_id, run, restarted_after, key, *record in rows:
        stored = found[job_id]
        stored.run, stored.restarted_after = run, restarted_after or 0
        if key:
            stored.records[key] = Record(*record)
    return [found[job_id] for job_id in job_ids]


def current_runs(database: Database, job_ids: Sequence[int]) -> list[int | None]:
    """For each of these jobs, the run that may store steps, if any."""
    with database.callers.left_out(), database.autocommit() as tx:
        runs = dict(tx.fetch(_runs(tx.dialect), **tx.dialect.bind_rows({"id": job_ids})))
    return [runs.get(job_id) for job_id in job_ids]


def store(database: Database, calls: Sequence[Finished]) -> list[bool]:
    """Commit them in one statement. Say of each whether its run is still the job's current one."""
    dialect = database.dialect
    if len(calls) == 1:
        given = calls[0]._asdict()
    else:
        given = dialect.bind_rows(
            dict(zip(Finished._fields, zip(*calls, strict=True), strict=True))
        )
    accepted = set(
        database.write_directly(_store(dialect, len(calls) > 1), given | dialect.clock())
    )
    return [call[:2] in accepted for call in calls]


def stored_in_last_run(tx: Transaction, job_ids: Collection[int]) -> set[int]:
    """Those of these jobs whose latest run has stored a call."""
    if not job_ids:
        return set()
    has_new = HAS_STEPS.where(steps.c.run == jobs.c.run)
    query = select(jobs.c.id).where(tx.among(jobs.c.id, list(job_ids)), has_new)
    return set(tx.execute(query).scalars())


def discard(tx: Transaction, job_ids: Collection[int], first: int | None = None) -> None:
    """Forget the jobs' calls from this position on or, with None, these and early signals too."""
    if job_ids:
        chosen = [] if first is None else [steps.c.position >= first]
        tx.send(delete(steps).where(tx.among(steps.c.job_id, list(job_ids)), *chosen))


def of_kind(kind: Kind) -> ColumnElement[bool]:
    """Match records by a range of keys, so that a job's other records are not read."""
    return (steps.c.key >= sql(f"'{kind}:'")) & (steps.c.key < sql(f"'{kind};'"))


def has_status(status: Status) -> ColumnElement[bool]:
    return steps.c.status == sql(f"'{status}'")


@per_dialect
def _runs(dialect: Dialect) -> Select[Any]:
    run = sql(f"CASE WHEN {has_state_unindexed(State.PROCESSING)} THEN {jobs.name}.run END")
    return select(jobs.c.id, run).where(is_given(dialect))


@per_dialect
def _records(dialect: Dialect) -> Executable:
    records = jobs.outerjoin(steps, dialect.leading(steps.c.job_id, jobs.c.id))
    columns = jobs.c.restarted_after, *steps.c[("key", *Record._fields)]
    return _runs(dialect).add_columns(*columns).select_from(records)


@per_dialect
def _store(dialect: Dialect, many: bool) -> Executable:
    types: dict[str, Any] = {
        name: Double() if name == "seconds" else steps.c[name].type for name in Finished._fields
    }
    given: dict[str, ColumnElement[Any]] = (
        dialect.rows(types)[1] if many else {n: bindparam(n, type_=t) for n, t in types.items()}
    )
    values = {name: value for name, value in given.items() if name != "seconds"} | {
        "status": sql(f"'{Status.DONE}'"),
        "started_at": dialect.now - given["seconds"],
        "finished_at": dialect.now,
    }
    # A lock on the job would slow each step, and make operators' actions skip a busy job. Without
    # one, a run that is superseded during this statement may still store, but never over a later.
    is_current = select(*values.values()).where(
        dialect.leading(jobs.c.id, given["job_id"]) if many else jobs.c.id == given["job_id"],
        jobs.c.run == given["run"],
        has_state_unindexed(State.PROCESSING),
    )
    adding = dialect.upsert(steps).from_select(list(values), is_current)
    replaced = {
        name: adding.excluded[name] for name in ("name", "status", "position", "run", "value")
    }
    # An early signal keeps the time at which it came.
    replaced["finished_at"] = func.coalesce(steps.c.finished_at, adding.excluded.finished_at)
    statement: Executable = adding.on_conflict_do_update(
        index_elements=list(steps.primary_key),
        set_=replaced,
        where=steps.c.run <= adding.excluded.run,
    ).returning(steps.c.job_id, steps.c.run)
    return statement
