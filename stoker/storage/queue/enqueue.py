"""Creating jobs."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from sqlalchemy import ColumnElement, Connection, Double, Table, bindparam, case, cast, select
from sqlalchemy.sql.dml import Insert

from stoker.errors import NotFound
from stoker.serialization.job_spec import EncodedArguments, JobSpec, Parents
from stoker.serialization.payload import PREVIEW_LENGTH, preview
from stoker.storage.database import Database
from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.schema.queue import batches, dependencies, jobs
from stoker.storage.transaction import Transaction, sql
from stoker.values.states import Isolation, UniqueUntil

_CHARACTERS_PER_STATEMENT = 16_000_000
_JOBS_PER_STATEMENT = 20_000
_OPTIONAL = ("delay", "at", "batch_id", "schedule_id", "options")
_NONE_GIVEN = (None,) * len(_OPTIONAL)
_optional = attrgetter(*_OPTIONAL)


@dataclass(slots=True)
class Added:
    ids: list[int]
    #: Whether the one id is that of an existing job with the same unique key.
    duplicate: bool = False


def enqueue(
    database: Database,
    job_spec: JobSpec,
    encoded: EncodedArguments,
    connection: Connection | None = None,
) -> Added:
    """Create the jobs in one transaction: our own, or that of the caller's connection."""
    is_simple = connection is None and len(encoded.args) == 1 and job_spec.after is None
    # A unique job may wait for an uncommitted duplicate, so it needs the session's lock timeout.
    if is_simple and (job_spec.unique_key is None or database.keeps_settings()):
        if job_id := database.insert_directly(*_single_insert(database.dialect, job_spec, encoded)):
            return Added([job_id])
        with database.autocommit() as tx:
            for (job_id,) in tx.fetch(_DUPLICATE, task=job_spec.task, key=job_spec.unique_key):
                return Added([job_id], duplicate=True)
    with database.write(connection) as tx:
        return add_jobs(tx, job_spec, encoded)


def add_jobs(tx: Transaction, job_spec: JobSpec, encoded: EncodedArguments) -> Added:
    if job_spec.after:
        _lock_finished_parents(tx, job_spec.after)
    if len(encoded.args) == 1:
        added = _add_one(tx, job_spec, encoded)
    else:
        added = Added(
            [job_id for part in _parts(encoded) for job_id in _add_many(tx, job_spec, part)]
        )
    if not added.duplicate:
        if job_spec.after:
            _add_dependencies(tx, added.ids, job_spec.after)
        tx.wake_servers()
    return added


def _add_one(tx: Transaction, job_spec: JobSpec, encoded: EncodedArguments) -> Added:
    while True:
        statement, parameters = _single_insert(tx.dialect, job_spec, encoded)
        if job_id := tx.execute(_returning_ids(tx.dialect, statement), **parameters).scalar():
            return Added([job_id])
        # If the duplicate has started or finished meanwhile, its key is free, so insert again.
        for query in (_DUPLICATE_UNTIL_STARTED, _DUPLICATE_UNTIL_FINISHED):
            if job_id := tx.execute(query, task=job_spec.task, key=job_spec.unique_key).scalar():
                return Added([job_id], duplicate=True)


def _add_many(tx: Transaction, job_spec: JobSpec, encoded: EncodedArguments) -> list[int]:
    shared = _shared(job_spec)
    varying: dict[str, list[Any]] = {"args": encoded.args}
    if max(map(len, encoded.args)) > PREVIEW_LENGTH:
        varying["preview"] = [preview(text, encoded.redactor) for text in encoded.args]
    if encoded.limit_keys:
        varying["limit_key"] = encoded.limit_keys
    if encoded.ids:
        varying["id"] = encoded.ids
    statement = _returning_ids(tx.dialect, _insert(tx.dialect, tuple(shared), tuple(varying)))
    parameters = shared | tx.dialect.clock() | tx.dialect.bind_rows(varying)
    # The database assigns ids in the order of the rows, but may return them in any order.
    created = sorted(tx.execute(statement, **parameters).scalars().all())
    return encoded.ids or created


def _single_insert(
    dialect: Dialect, job_spec: JobSpec, encoded: EncodedArguments
) -> tuple[Insert, dict[str, Any]]:
    given = _shared(job_spec)
    given["args"] = encoded.args[0]
    if len(encoded.args[0]) > PREVIEW_LENGTH:
        given["preview"] = preview(encoded.args[0], encoded.redactor)
    if encoded.limit_keys:
        given["limit_key"] = encoded.limit_keys[0]
    if encoded.ids:
        given["id"] = encoded.ids[0]
    statement = _insert(dialect, tuple(given), ())
    given |= dialect.clock()
    return statement, given


def _shared(job_spec: JobSpec) -> dict[str, Any]:
    """The columns that all the jobs share. Defaults are left out, as each parameter costs time."""
    given: dict[str, Any] = {"task": job_spec.task, "queue": job_spec.queue}
    if job_spec.priority:
        given["rank"] = -job_spec.priority
    if job_spec.after:
        given["state"] = "awaiting"
    if job_spec.unique_key is not None:
        until_started = job_spec.unique_until == UniqueUntil.STARTED
        given["unique_key"] = job_spec.unique_key
        given["unique_until"] = str(job_spec.unique_until)
        given["holds_key"] = True
        given["handling"] = int(Isolation.NO_PREFETCH if until_started else Isolation.NONE)
    if (optional := _optional(job_spec)) != _NONE_GIVEN:
        pairs = zip(_OPTIONAL, optional, strict=True)
        given |= {name: value for name, value in pairs if value is not None}
    return given


@per_dialect
def _insert(dialect: Dialect, shared: tuple[str, ...], varying: tuple[str, ...]) -> Insert:
    now = due_at = dialect.now
    state: ColumnElement[Any] = sql("'enqueued'")
    if "delay" in shared or "at" in shared:
        wanted: ColumnElement[float] = cast(bindparam("at", type_=Double), Double)
        if "delay" in shared:
            wanted = now + bindparam("delay", type_=Double)
        due_at = case((wanted > now, wanted), else_=now)
        state = case((wanted > now, sql("'scheduled'")), else_=state)
    values = {"state": state, "created_at": now, "due_at": due_at, "listed_at": due_at}
    values |= {name: bindparam(name, type_=jobs.c[name].type) for name in shared if name in jobs.c}
    statement = dialect.upsert(jobs).inline()
    if varying:
        values |= dialect.rows({name: jobs.c[name].type for name in varying})[1]
        statement = statement.from_select(list(values), select(*values.values()))
    else:
        statement = statement.values(values)
    built: Insert = statement.on_conflict_do_nothing() if "unique_key" in shared else statement
    return built


@per_dialect
def _returning_ids(_dialect: Dialect, statement: Insert) -> Insert:
    return statement.returning(jobs.c.id)


_DUPLICATE = select(jobs.c.id).where(
    sql("holds_key"), jobs.c.task == bindparam("task"), jobs.c.unique_key == bindparam("key")
)
# The lock delays the duplicate's start until the caller commits, so its run sees the caller's data.
_DUPLICATE_UNTIL_STARTED = _DUPLICATE.where(sql("unique_until = 'started'")).with_for_update(
    read=True, key_share=True
)
# This duplicate may be running already, so a lock would guarantee nothing and could starve it.
_DUPLICATE_UNTIL_FINISHED = _DUPLICATE.where(sql("unique_until = 'finished'"))


def _parts(encoded: EncodedArguments) -> Iterator[EncodedArguments]:
    """Split the jobs into parts that are small enough for one statement."""
    start = 0
    while start < len(encoded.args):
        longest = max(map(len, encoded.args[start : start + _JOBS_PER_STATEMENT]))
        part = slice(start, start + min(_JOBS_PER_STATEMENT, _CHARACTERS_PER_STATEMENT // longest))
        yield EncodedArguments(
            encoded.args[part],
            encoded.limit_keys and encoded.limit_keys[part],
            encoded.ids and encoded.ids[part],
            encoded.redactor,
        )
        start = part.stop


def _lock_finished_parents(tx: Transaction, parents: Parents) -> None:
    """Check that the parents exist, and keep retention from removing any before the commit."""
    wanted: tuple[tuple[Table, str, tuple[int, ...]], ...] = (
        (jobs, "job", parents.jobs),
        (batches, "batch", parents.batches),
    )
    for table, noun, ids in wanted:
        if ids:
            named = select(table.c.id, table.c.finished_at).where(tx.among(table.c.id, ids))
            found = tx.execute(named).all()
            # A lock on a waiting parent would keep it from being claimed.
            held = {row.id for row in found if row.finished_at is None}
            if len(held) < len(found):
                finished = named.where(~tx.among(table.c.id, [0, *held]))
                held.update(
                    tx.execute(finished.with_for_update(read=True, key_share=True)).scalars()
                )
            if missing := set(ids) - held:
                raise NotFound(f"after= names {noun} {min(missing)}, which does not exist.")


def _add_dependencies(tx: Transaction, children: list[int], parents: Parents) -> None:
    # Maintenance reads the parents later. Locking them here could hold up their results.
    common = {"condition": parents.when, "outcome": "unfinished", "stale": True}
    for column, ids in (("parent_id", parents.jobs), ("parent_batch_id", parents.batches)):
        tx.insert_rows(
            dependencies,
            [{"child_id": child, column: parent, **common} for child in children for parent in ids],
        )
