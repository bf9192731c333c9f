"""Creating jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, repeat
from operator import attrgetter
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    bindparam,
    case,
    cast,
    func,
    select,
)
from sqlalchemy.sql.dml import Insert
from sqlalchemy.types import TypeEngine

from stoker.serialization.job_spec import EncodedArguments, JobSpec
from stoker.serialization.payload import PREVIEW_LENGTH, preview
from stoker.storage.database import Database
from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.queue import debounce, links, reserved_tasks, step_size, unique_keys
from stoker.storage.schema.queue import jobs
from stoker.storage.transaction import Transaction, sql
from stoker.values.states import Isolation, UniqueUntil

_OPTIONAL = ("delay", "at", "expires_in", "expires_at", "batch_id", "schedule_id", "options")
_NONE_GIVEN = (None,) * len(_OPTIONAL)
_optional = attrgetter(*_OPTIONAL)
#: For a job that leaves out a column which others in its statement have, unless that is NULL.
_DEFAULTS = {"rank": 0, "holds_key": False, "handling": int(Isolation.NONE)}


@dataclass(slots=True)
class Added:
    ids: list[int]
    #: Whether the one id is that of an existing job with the same unique key.
    duplicate: bool = False


class NewJobs:
    """Groups of jobs, which are written in a few statements however their options differ.

    Make it before the transaction, to keep that short. If there are several groups, their jobs
    need reserved ids, and a parent's group must come before its children's.
    """

    def __init__(self, groups: Sequence[tuple[JobSpec, EncodedArguments]]) -> None:
        self._groups = groups
        self._parent_jobs: set[int] = set()
        self._parent_batches: set[int] = set()
        #: The parents among these jobs. Creating them as watched saves maintenance the work.
        self._watched: set[int] = set()
        earlier: set[int] = set()
        for job_spec, encoded in groups:
            if job_spec.after:
                self._parent_batches.update(job_spec.after.batches)
                for parent in job_spec.after.jobs:
                    (self._watched if parent in earlier else self._parent_jobs).add(parent)
            earlier.update(encoded.ids or ())
        self._shared, self._varying = _columns(groups)
        if self._watched:
            self._varying["watched"] = [each in self._watched for each in self._varying["id"]]

    def add(self, tx: Transaction) -> list[int]:
        """Return the ids of the jobs that were created. A duplicate is left out."""
        reserved_tasks.reserve(tx, _to_reserve(self._groups))
        links.lock_parents(tx, self._parent_jobs, self._parent_batches)
        statement = _insert(tx.dialect, tuple(self._shared), tuple(self._varying))
        shared, ids = self._shared | tx.dialect.clock(), list[int]()
        has_keys = "unique_key" in self._shared or "unique_key" in self._varying
        sizes = list(map(len, self._varying["args"]))
        for n, options in enumerate(self._varying.get("options", ())):
            sizes[n] += len(options or "")
        for part in step_size.parts(sizes):
            rows = tx.dialect.bind_rows({name: each[part] for name, each in self._varying.items()})
            if "id" in self._varying and not has_keys:
                tx.execute(statement, **shared, **rows)
                ids += self._varying["id"][part]
            else:
                # The database assigns ids in the order of the rows, but returns them in any order.
                created = tx.execute(_returning_ids(tx.dialect, statement), **shared, **rows)
                ids += sorted(created.scalars().all())
        is_new = set(ids).__contains__
        families = (
            (list(filter(is_new, each.ids or ids)), spec.after)
            for spec, each in self._groups
            if spec.after
        )
        links.add(tx, families, self._watched)
        tx.wake_servers()
        return ids


def enqueue(
    database: Database,
    job_spec: JobSpec,
    encoded: EncodedArguments,
    connection: Connection | None = None,
) -> Added:
    """Create the jobs in one transaction: our own, or that of the caller's connection."""
    is_single = len(encoded.args) == 1 and job_spec.after is None
    if is_single and _needs_reserving(job_spec, encoded):
        is_single = reserved_tasks.check(database, job_spec.task)
    if connection and is_single and job_spec.unique_key is None:
        insert = _single_insert(database.dialect, job_spec, encoded)
        return Added([database.callers.insert(connection, *insert)])
    is_simple = is_single and connection is None and job_spec.debounce_max is None
    # A unique job may wait for an uncommitted duplicate, so it needs the session's lock timeout.
    if is_simple and (job_spec.unique_key is None or database.keeps_settings()):
        if job_id := database.insert_directly(*_single_insert(database.dialect, job_spec, encoded)):
            return Added([job_id])
        with database.autocommit() as tx:
            if job_id := unique_keys.holder(tx, _key(job_spec)):
                return Added([job_id], duplicate=True)
    many = NewJobs([(job_spec, encoded)]) if len(encoded.args) > 1 else None
    with database.write(connection) as tx:
        return Added(many.add(tx)) if many else add_jobs(tx, job_spec, encoded)


def add_jobs(tx: Transaction, job_spec: JobSpec, encoded: EncodedArguments) -> Added:
    if len(encoded.args) > 1:
        return Added(NewJobs([(job_spec, encoded)]).add(tx))
    reserved_tasks.reserve(tx, _to_reserve([(job_spec, encoded)]))
    if parents := job_spec.after:
        links.lock_parents(tx, parents.jobs, parents.batches)
    added = _add_one(tx, job_spec, encoded)
    if not added.duplicate:
        if parents:
            links.add(tx, [(added.ids, parents)], watched=())
        tx.wake_servers()
    return added


def add_each(tx: Transaction, new: Sequence[tuple[JobSpec, EncodedArguments]]) -> list[Added]:
    """Add single jobs, each with its own options and unique key, in a few statements."""
    if len(new) == 1:
        return [add_jobs(tx, *new[0])]
    ids = tx.dialect.reserve_ids(tx.connection, jobs, len(new))
    keys = [_key(job_spec) for job_spec, _ in new]
    added: dict[int, Added] = {}
    # In the order of their keys, so that two writers with the same keys cannot deadlock.
    pending = sorted(range(len(new)), key=lambda n: (keys[n], n))
    # If a duplicate has started or finished meanwhile, its key is free, so insert again.
    while pending:
        groups = [(new[n][0], replace(new[n][1], ids=[ids[n]])) for n in pending]
        created = set(NewJobs(groups).add(tx))
        added |= {n: Added([ids[n]]) for n in pending if ids[n] in created}
        left = [n for n in pending if n not in added]
        # Of several calls with one key, the last wins.
        debounced = {keys[n]: _debounced(tx, *new[n]) for n in left if new[n][0].debounce_max}
        holders = debounce.replace_holders(tx, debounced)
        holders |= unique_keys.holders(tx, {keys[n] for n in left} - debounced.keys())
        added |= {n: Added([holders[keys[n]]], duplicate=True) for n in left if keys[n] in holders}
        pending = [n for n in pending if n not in added]
    return [added[n] for n in range(len(new))]


def _add_one(tx: Transaction, job_spec: JobSpec, encoded: EncodedArguments) -> Added:
    key = _key(job_spec)
    debounced = {key: _debounced(tx, job_spec, encoded)} if job_spec.debounce_max else {}
    while True:
        if job_id := debounce.replace_holders(tx, debounced).get(key):
            return Added([job_id], duplicate=True)
        statement, parameters = _single_insert(tx.dialect, job_spec, encoded)
        if job_id := tx.execute(_returning_ids(tx.dialect, statement), **parameters).scalar():
            return Added([job_id])
        # If the duplicate has started or finished meanwhile, its key is free, so insert again.
        if not debounced and (job_id := unique_keys.locked_holder(tx, key)):
            return Added([job_id], duplicate=True)


def _needs_reserving(job_spec: JobSpec, encoded: EncodedArguments) -> bool:
    return bool(encoded.metas or job_spec.expires_in or job_spec.expires_at)


def _to_reserve(groups: Sequence[tuple[JobSpec, EncodedArguments]]) -> set[str]:
    return {job_spec.task for job_spec, encoded in groups if _needs_reserving(job_spec, encoded)}


def _key(job_spec: JobSpec) -> unique_keys.Key:
    return job_spec.task, job_spec.unique_key or ""


def _debounced(tx: Transaction, job_spec: JobSpec, encoded: EncodedArguments) -> debounce.Call:
    assert job_spec.debounce_max is not None
    return debounce.Call(_single_insert(tx.dialect, job_spec, encoded)[1], job_spec.debounce_max)


def _columns(
    groups: Sequence[tuple[JobSpec, EncodedArguments]],
) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """The columns that all the jobs share, and each other column as a list of its values."""
    parts = [encoded for _, encoded in groups]
    varying: dict[str, list[Any]] = {"args": [text for each in parts for text in each.args]}
    if max(map(len, varying["args"]), default=0) > PREVIEW_LENGTH:
        previews = cache(preview)
        varying["preview"] = [previews(text, each.redactor) for each in parts for text in each.args]
    if any(each.limit_keys for each in parts):
        keys = (each.limit_keys or repeat(None, len(each.args)) for each in parts)
        varying["limit_key"] = list(chain.from_iterable(keys))
        varying["key_version"] = [each.key_version for each in parts for _ in each.args]
    if any(each.fair_keys for each in parts):
        keys = (each.fair_keys or repeat(None, len(each.args)) for each in parts)
        varying["fair_key"] = list(chain.from_iterable(keys))
    if any(each.ids for each in parts):
        varying["id"] = [job_id for each in parts for job_id in each.ids or ()]
    if any(each.metas for each in parts):
        varying["options"] = [text for spec, each in groups for text in each.options(spec)]
    shared, given = {}, [_shared(job_spec) for job_spec, _ in groups]
    sizes = [len(each.args) for each in parts]
    for name in sorted(set().union(*given) - varying.keys()):
        values = [each.get(name, _DEFAULTS.get(name)) for each in given]
        if values.count(values[0]) == len(values):
            shared[name] = values[0]
        else:
            varying[name] = list(chain.from_iterable(map(repeat, values, sizes)))
    return shared, varying


def _single_insert(
    dialect: Dialect, job_spec: JobSpec, encoded: EncodedArguments
) -> tuple[Insert, dict[str, Any]]:
    given = _shared(job_spec)
    given["args"] = encoded.args[0]
    if len(encoded.args[0]) > PREVIEW_LENGTH:
        given["preview"] = preview(encoded.args[0], encoded.redactor)
    if encoded.limit_keys:
        given["limit_key"], given["key_version"] = encoded.limit_keys[0], encoded.key_version
    if encoded.fair_keys:
        given["fair_key"] = encoded.fair_keys[0]
    if encoded.metas:
        given["options"] = encoded.options(job_spec)[0]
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
    given: dict[str, ColumnElement[Any]] = {
        name: bindparam(name, type_=_type_of(name)) for name in shared
    }
    if varying:
        given |= dialect.rows({name: _type_of(name) for name in varying})[1]
    now = due_at = dialect.now
    state: ColumnElement[Any] = sql("'enqueued'")
    times = [now + given.pop("delay")] if "delay" in given else []
    times += [cast(given.pop("at"), Double)] if "at" in given else []
    if times:
        wanted = func.coalesce(*times) if len(times) > 1 else times[0]
        due_at = case((wanted > now, wanted), else_=now)
        state = case((wanted > now, sql("'scheduled'")), else_=state)
    if "expires_in" in given:
        later = now + given.pop("expires_in")
        given["expires_at"] = func.coalesce(later, given.get("expires_at"))
    if "state" in varying:
        state = func.coalesce(given.pop("state"), state)
    values = {"state": state, "created_at": now, "due_at": due_at, "listed_at": due_at} | given
    statement = dialect.upsert(jobs).inline()
    if varying:
        # Without a WHERE, SQLite would read ON CONFLICT as part of a join.
        statement = statement.from_select(
            list(values), select(*values.values()).where(sql("1 = 1"))
        )
    else:
        statement = statement.values(values)
    has_keys = "unique_key" in shared + varying
    built: Insert = statement.on_conflict_do_nothing() if has_keys else statement
    return built


def _type_of(name: str) -> TypeEngine[Any]:
    return Double() if name in ("delay", "at", "expires_in") else jobs.c[name].type


@per_dialect
def _returning_ids(_dialect: Dialect, statement: Insert) -> Insert:
    return statement.returning(jobs.c.id)
