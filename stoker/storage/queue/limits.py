"""What counts against a task's concurrency and rate. A job with no limit key counts under ""."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Double, Executable, bindparam, case, delete, func, select

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.schema.queue import jobs, permits
from stoker.storage.transaction import Transaction, in_state, sql
from stoker.values.states import State
from stoker.values.task_spec import Rate, TaskSpec

#: Starts are counted in this many steps of a rate's period, each rounded up to its end.
_STEPS_PER_PERIOD = 200
#: A job starts a little after its claim, and that delay varies.
_START_JITTER = 0.02

_RUNNING = (
    select(jobs.c.limit_key, func.count())
    .where(in_state(State.PROCESSING), jobs.c.task == bindparam("task"))
    .group_by(jobs.c.limit_key)
)
# A deploy may have shortened a rate's period since a start was counted.
_AT_THE_LATEST = permits.c.last_taken_at + bindparam("span", type_=Double)
# Being an expression, it also keeps the planner from going by the index of expiry.
_EXPIRY = case(
    (sql("kind = 'rate'") & (permits.c.expires_at > _AT_THE_LATEST), _AT_THE_LATEST),
    else_=permits.c.expires_at,
)


class Permits(NamedTuple):
    used: int
    first_expiry: float


def try_lock(tx: Transaction, task: str) -> bool:
    """Counting and then claiming would race, so one server at a time does both."""
    return tx.try_lock(f"limit {task}")


def slots_in_use(tx: Transaction, spec: TaskSpec, keys: Sequence[str]) -> Counter[str]:
    # In this order: an action turns a Processing job into a held slot, never the reverse.
    running = tx.fetch(_RUNNING, task=spec.name)
    used = Counter({key: held.used for key, held in in_use(tx, spec, keys, "slot").items()})
    for key, count in running:
        used[key or ""] += count
    return used


def in_use(tx: Transaction, spec: TaskSpec, keys: Sequence[str], kind: str) -> dict[str, Permits]:
    """By key, the 'rate' starts that still count, or the 'slot's held for silent servers."""
    span = spec.rate.period * (1 + 1 / _STEPS_PER_PERIOD) + _START_JITTER if spec.rate else 0.0
    given = tx.dialect.bind_rows({"key": keys})
    rows = tx.fetch(
        _in_use(tx.dialect), task=spec.name, kind=kind, after=tx.now, span=span, **given
    )
    return {key: Permits(int(used), first_expiry) for key, used, first_expiry in rows}


def record_starts(tx: Transaction, task: str, rate: Rate, keys: Iterable[str]) -> None:
    step = rate.period / _STEPS_PER_PERIOD
    expires_at = math.ceil((tx.now + rate.period + _START_JITTER) / step) * step
    _add(tx, task, "rate", expires_at, Counter(keys))


def hold_slot(tx: Transaction, task: str, key: str | None, until: float) -> None:
    _add(tx, task, "slot", until, Counter([key or ""]))


def drop_expired(tx: Transaction) -> None:
    tx.execute(delete(permits).where(permits.c.expires_at < tx.now - 60))


def _add(tx: Transaction, task: str, kind: str, expires_at: float, used: Counter[str]) -> None:
    common = {"task": task, "kind": kind, "expires_at": expires_at, "last_taken_at": tx.now}
    rows = [common | {"limit_key": key, "used": count} for key, count in used.items()]
    tx.upsert(permits, rows, add=("used",))


@per_dialect
def _in_use(dialect: Dialect) -> Executable:
    keys = select(dialect.rows({"key": permits.c.limit_key.type})[1]["key"])
    return (
        select(permits.c.limit_key, func.sum(permits.c.used), func.min(_EXPIRY))
        .where(
            permits.c.task == bindparam("task"),
            dialect.among_selected(permits.c.limit_key, keys.correlate(None)),
            permits.c.kind == bindparam("kind"),
            bindparam("after", type_=Double) < _EXPIRY,
        )
        .group_by(permits.c.limit_key)
    )
