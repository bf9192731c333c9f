"""Finding the jobs that hold unique keys."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Select, Update, bindparam, or_, select, update

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.queue.transitions import LockedJob
from stoker.storage.schema.queue import jobs
from stoker.storage.transaction import Transaction, sql

#: A task's name and a unique key.
Key = tuple[str, str]


def holder(tx: Transaction, key: Key) -> int | None:
    """The job that holds the key, unless it has expired."""
    query = _holder(tx.dialect, None)
    rows = tx.fetch(query, task=key[0], key=key[1], **tx.dialect.clock())
    return rows[0][0] if rows else None


def locked_holder(tx: Transaction, key: Key) -> int | None:
    """The same for a transaction that may be a caller's. After None, the key may be free."""
    for until in ("started", "finished"):
        query = _holder(tx.dialect, until)
        if job_id := tx.execute(query, task=key[0], key=key[1], **tx.dialect.clock()).scalar():
            return int(job_id)
    _release_expired(tx, [key])
    return None


def holders(tx: Transaction, keys: Collection[Key]) -> dict[Key, int]:
    if not keys:
        return {}
    _release_expired(tx, keys)
    rows = tx.execute(_holders(tx.dialect), **tx.bind(("task", "unique_key"), keys))
    return {(task, key): job_id for task, key, job_id in rows if job_id}


def taken(tx: Transaction, wanting: list[LockedJob]) -> dict[tuple[str, str | None], int]:
    """By task and unique key, the jobs that hold the keys which these jobs would take."""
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


def _release_expired(tx: Transaction, keys: Collection[Key]) -> None:
    """A job that will never run must not stand in for a new one, while it waits to be deleted."""
    tx.send(_release(tx.dialect), **tx.bind(("task", "unique_key"), keys), **tx.dialect.clock())


@per_dialect
def _holders(dialect: Dialect) -> Select[Any]:
    """Each given task and key, with the id of its holder."""
    table, given = dialect.rows({name: jobs.c[name].type for name in ("task", "unique_key")})
    other = jobs.alias("holder")
    same = (other.c[name] == value for name, value in given.items())
    found = select(other.c.id).where(sql("holder.holds_key"), *same).correlate(table)
    return select(*given.values(), found.scalar_subquery()).select_from(table)


def holder_ids(dialect: Dialect) -> Select[Any]:
    query = _holders(dialect)
    return query.with_only_columns(query.selected_columns[2]).correlate(None)


def _is_live(dialect: Dialect) -> Any:
    expires_at = jobs.c.expires_at
    return or_(expires_at.is_(None), expires_at > dialect.now, jobs.c.server_id.is_not(None))


@per_dialect
def _holder(dialect: Dialect, until: str | None) -> Select[Any]:
    same = jobs.c.task == bindparam("task"), jobs.c.unique_key == bindparam("key")
    query = select(jobs.c.id).where(sql("holds_key"), *same, _is_live(dialect))
    if until:
        query = query.where(sql(f"unique_until = '{until}'"))
    # The lock delays the job's start until the caller commits, so its run sees the caller's data.
    # Any other job may be running already, so a lock would guarantee nothing and could starve it.
    return query.with_for_update(read=True, key_share=True) if until == "started" else query


@per_dialect
def _release(dialect: Dialect) -> Update:
    held = dialect.among_selected(jobs.c.id, holder_ids(dialect))
    return update(jobs).where(held, ~_is_live(dialect)).values(holds_key=sql("false"))
