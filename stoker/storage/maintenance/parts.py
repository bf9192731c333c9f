"""Updating the tables in `schema.causes`. Only the transaction that took the changes writes."""

import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, delete, select, update

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.maintenance.cursor import Cursor, Position, first_entry
from stoker.storage.schema.causes import (
    BACKLOG,
    failure_changes,
    first_failures,
    part_jobs,
    parts,
)
from stoker.storage.schema.queue import events, jobs, meta, servers
from stoker.storage.transaction import Transaction, is_given, sql

#: One step of enqueueing due retries can note this many changes, and the parts must keep up.
PER_STEP = 2_000
_GATHER_SECONDS = 0.25
FIRST_CHANGE = first_entry(sql("1 = 1"), failure_changes.c.id)


class Change(NamedTuple):
    job_id: int
    #: The run that has just ended, if any.
    run: int | None
    #: The cause of that run's failure. The history of jobs does not keep it.
    cause: str | None


class Member(NamedTuple):
    """A job in its part."""

    id: int
    listed_at: float
    part: str
    state: str


class ChangedJob(NamedTuple):
    id: int
    state: str
    task: str
    listed_at: float
    cause: str | None
    error_type: str | None
    error_message: str | None
    args: str


class FailedRun(NamedTuple):
    job_id: int
    run: int
    at: float
    error_type: str
    error_message: str | None
    release: str | None


class ChangeCursor(Cursor):
    """It lets changes gather after a step that took them all, since a step has a fixed cost."""

    def __init__(self) -> None:
        super().__init__(FIRST_CHANGE)
        self._last_start, self._gather_until = 0, 0.0

    def read(self, now: float | None = None) -> Position | None:
        if (found := super().read(now)) is None:
            return None
        if 0 < found[0] - self._last_start < PER_STEP and time.monotonic() < self._gather_until:
            return None
        self._last_start, self._gather_until = found[0], time.monotonic() + _GATHER_SECONDS
        return found


def has_changes(tx: Transaction) -> bool:
    return bool(tx.fetch(FIRST_CHANGE, start_0=BACKLOG))


def take_changes(tx: Transaction, start: int) -> list[Change] | None:
    """Remove and return the oldest changes. None if there are none, or another process has some."""
    if not tx.try_lock("parts"):
        return None
    if not (rows := tx.execute(_CHANGES, start=start).all()):
        return None
    noted = [row for row in rows if row.id != BACKLOG]
    taken = tx.among(failure_changes.c.id, [row.id for row in noted])
    tx.send(delete(failure_changes).where(taken))
    found = [Change(row.job_id, row.run, row.cause) for row in noted]
    return found + _take_backlog(tx, rows[0].event_id) if rows[0].id == BACKLOG else found


def salt(tx: Transaction) -> str:
    """Random text that belongs to the database, and that no page shows."""
    return str(tx.execute(select(meta.c.database_id)).scalar_one())


def changed_jobs(tx: Transaction, ids: Collection[int]) -> dict[int, ChangedJob]:
    rows = tx.execute(_jobs(tx.dialect), **tx.dialect.bind_rows({"id": list(ids)}))
    return {row.id: ChangedJob._make(row) for row in rows}


def failed_runs(tx: Transaction, runs: Collection[tuple[int, int]]) -> list[FailedRun]:
    """Those of these runs that failed. Each is given by its job's id and its number."""
    if not runs:
        return []
    rows = tx.execute(_failed_runs(tx.dialect), **tx.bind(("job_id", "run"), runs))
    return list(map(FailedRun._make, rows))


def replace_members(
    tx: Transaction,
    ids: Collection[int],
    members: Sequence[Member],
    groups: Mapping[str, tuple[str, str]],
) -> None:
    """Take these jobs out of their parts, and add the members. `groups` is by part."""
    removal = delete(part_jobs).where(tx.among(part_jobs.c.id, list(ids)))
    added = Counter((member.part, member.state) for member in members)
    added.subtract(map(tuple, tx.execute(removal.returning(*part_jobs.c["part", "state"]))))
    tx.insert_rows(part_jobs, [member._asdict() for member in members])
    rows = []
    for (part, state), count in added.items():
        # A part that only lost jobs has its row, whose task and cause stay as they are.
        task, cause = groups.get(part, ("", ""))
        rows.append({"part": part, "state": state, "task": task, "cause": cause, "jobs": count})
    if rows:
        columns = {name: [row[name] for row in rows] for name in parts.c.keys()}  # noqa: SIM118
        tx.send(_add_jobs(tx.dialect), **tx.dialect.bind_rows(columns))
        touched = tx.among(parts.c.part, columns["part"])
        tx.send(delete(parts).where(touched, parts.c.jobs == 0))


def store_first_failures(tx: Transaction, rows: Sequence[Mapping[str, Any]]) -> None:
    tx.upsert(first_failures, rows)


def _take_backlog(tx: Transaction, newest: int) -> list[Change]:
    rows = tx.execute(_OLD_EVENTS, newest=newest).all()
    is_backlog = failure_changes.c.id == BACKLOG
    if len(rows) < PER_STEP:
        tx.send(delete(failure_changes).where(is_backlog))
    else:
        tx.send(update(failure_changes).where(is_backlog).values(event_id=rows[-1].id - 1))
    return [Change(row.job_id, row.run, None) for row in rows if row.error_type]


@per_dialect
def _jobs(dialect: Dialect) -> Select[Any]:
    columns = (*jobs.c[ChangedJob._fields[:-1]], sql("coalesce(preview, args)"))
    return select(*columns).where(is_given(dialect))


@per_dialect
def _failed_runs(dialect: Dialect) -> Select[Any]:
    table, given = dialect.rows({name: events.c[name].type for name in ("job_id", "run")})
    own = events.alias("own")
    failure = select(own.c.id).where(
        own.c.job_id == given["job_id"],
        own.c.run == given["run"],
        own.c.error_type.is_not(None),
        own.c.kind != sql("'superseded'"),
    )
    ids = select(failure.limit(1).correlate(table).scalar_subquery()).select_from(table)
    release = select(servers.c.release).where(servers.c.id == events.c.server_id)
    columns = (*events.c[FailedRun._fields[:-1]], release.scalar_subquery())
    return select(*columns).where(dialect.among_selected(events.c.id, ids))


@per_dialect
def _add_jobs(dialect: Dialect) -> Any:
    given = dialect.rows({column.name: column.type for column in parts.c})[1]
    # Without a WHERE, SQLite would read ON CONFLICT as part of a join.
    source = select(*given.values()).where(sql("1 = 1"))
    adding = dialect.upsert(parts).from_select(list(given), source)
    total = {"jobs": parts.c.jobs + adding.excluded.jobs}
    return adding.on_conflict_do_update(index_elements=list(parts.primary_key), set_=total)


_CHANGES = (
    select(failure_changes)
    .where(failure_changes.c.id >= bindparam("start"))
    .order_by(failure_changes.c.id)
    .limit(PER_STEP)
)
_OLD_EVENTS = (
    select(*events.c["id", "job_id", "run", "error_type"])
    .where(events.c.id <= bindparam("newest"))
    .order_by(events.c.id.desc())
    .limit(PER_STEP)
)
