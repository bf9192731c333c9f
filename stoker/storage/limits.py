"""What counts against a task's concurrency and rate. A job with no limit key counts under ""."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from sqlalchemy import Double, Executable, bindparam, delete, func, select

from stoker.storage.dialect import Dialect, per_dialect
from stoker.storage.schema import jobs, permits
from stoker.storage.transaction import Transaction, in_state, sql
from stoker.values.policy import Rate
from stoker.values.states import State

#: Starts are counted in this many steps of a rate's period, each rounded up to its end.
_STEPS_PER_PERIOD = 200
#: A job starts a little after its claim, and that delay varies.
_START_JITTER = 0.02

_RUNNING = (
    select(jobs.c.limit_key, func.count())
    .where(in_state(State.PROCESSING), jobs.c.task == bindparam("task"))
    .group_by(jobs.c.limit_key)
)


def try_lock(tx: Transaction, task: str) -> bool:
    """Counting and then claiming would race, so one server at a time does both."""
    return tx.try_lock(f"limit {task}")


def slots_in_use(tx: Transaction, task: str, keys: Sequence[str]) -> Counter[str]:
    # In this order: an action turns a Processing job into a held slot, never the reverse.
    running = tx.fetch(_RUNNING, task=task)
    used = _permits(tx, task, keys, "slot")
    for key, count in running:
        used[key or ""] += count
    return used


def recent_starts(tx: Transaction, task: str, keys: Sequence[str]) -> Counter[str]:
    return _permits(tx, task, keys, "rate")


def next_permit_at(tx: Transaction, task: str, key: str, kind: str) -> float | None:
    """When the earliest 'rate' start or held 'slot' under this key stops counting."""
    return tx.execute(
        select(func.min(permits.c.expires_at)).where(
            permits.c.task == task,
            permits.c.limit_key == key,
            permits.c.kind == kind,
            permits.c.expires_at > tx.now,
        )
    ).scalar()


def record_starts(tx: Transaction, task: str, rate: Rate, keys: Iterable[str]) -> None:
    step = rate.period / _STEPS_PER_PERIOD
    expires_at = math.ceil((tx.now + rate.period + _START_JITTER) / step) * step
    _add(tx, task, "rate", expires_at, Counter(keys))


def hold_slot(tx: Transaction, task: str, key: str | None, until: float) -> None:
    _add(tx, task, "slot", until, Counter([key or ""]))


def drop_expired(tx: Transaction) -> None:
    tx.execute(delete(permits).where(permits.c.expires_at < tx.now - 60))


def _add(tx: Transaction, task: str, kind: str, expires_at: float, used: Counter[str]) -> None:
    common = {"task": task, "kind": kind, "expires_at": expires_at}
    rows = [common | {"limit_key": key, "used": count} for key, count in used.items()]
    tx.upsert(permits, rows, add=("used",))


def _permits(tx: Transaction, task: str, keys: Sequence[str], kind: str) -> Counter[str]:
    given = tx.dialect.bind_rows({"key": keys})
    rows = tx.fetch(_in_use(tx.dialect), task=task, kind=kind, after=tx.now, **given)
    return Counter({key: int(used) for key, used in rows})


@per_dialect
def _in_use(dialect: Dialect) -> Executable:
    keys = select(dialect.rows({"key": permits.c.limit_key.type})[1]["key"])
    return (
        select(permits.c.limit_key, func.sum(permits.c.used))
        .where(
            permits.c.task == bindparam("task"),
            dialect.among_selected(permits.c.limit_key, keys.correlate(None)),
            permits.c.kind == bindparam("kind"),
            # As an expression, or the planner may go by the index of expiry.
            permits.c.expires_at + sql("0") > bindparam("after", type_=Double),
        )
        .group_by(permits.c.limit_key)
    )
