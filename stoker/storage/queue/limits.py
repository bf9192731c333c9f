"""How much of a task's concurrency and rate limits is left. Claims and the diagnosis both ask here.

Processing jobs count against the concurrency limit. The permits table holds the rest: recent
starts (kind 'rate'), and slots that are held for a silent server (kind 'slot').
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Double, Executable, bindparam, case, delete, func, select

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.schema.queue import jobs, permits
from stoker.storage.transaction import Transaction, in_state, sql
from stoker.values.states import State
from stoker.values.task_spec import MAX_COUNT, Rate, TaskSpec

#: A rate's period is cut into this many steps, and the starts within one step share a row.
_STEPS_PER_PERIOD = 200
#: A start counts this much longer than the period, since a job starts a little after its claim.
_START_JITTER = 0.02

_RUNNING = (
    select(jobs.c.limit_key, func.count())
    .where(in_state(State.PROCESSING), jobs.c.task == bindparam("task"))
    .group_by(jobs.c.limit_key)
)
# A start expires early if a deploy has shortened the rate's period since it was recorded.
# Being an expression, _EXPIRY also keeps the planner from choosing the index on expires_at.
_LATEST_EXPIRY = permits.c.last_taken_at + bindparam("span", type_=Double)
_EXPIRY = case(
    (sql("kind = 'rate'") & (permits.c.expires_at > _LATEST_EXPIRY), _LATEST_EXPIRY),
    else_=permits.c.expires_at,
)


class Allowance(NamedTuple):
    """What one key has left of its task's limits."""

    slots: int
    starts: int
    #: When the first slot that is held for a silent server is freed, if any is held.
    slot_frees_at: float | None
    #: When the oldest start stops counting against the rate, if any start counts.
    start_frees_at: float | None

    @property
    def left(self) -> int:
        """How many more jobs may start now. It is negative if a deploy has lowered a limit."""
        return min(self.slots, self.starts)


def key_of(spec: TaskSpec, limit_key: str | None) -> str:
    """The key that a job counts under, given the `limit_key` that was stored with it.

    Jobs with no stored key share the key "". So do all jobs of a task that has no `limit_key`,
    including those that were stored with a key before a deploy dropped it.
    """
    return limit_key if spec.limit_key and limit_key else ""


def allowances(tx: Transaction, spec: TaskSpec, keys: Sequence[str]) -> dict[str, Allowance]:
    """What is left for each of these keys, which come from `key_of`."""
    used: Counter[tuple[str, str]] = Counter()
    frees_at: dict[tuple[str, str], float] = {}
    # Running jobs are read first. An action can turn one into a held slot between the two reads,
    # and in this order it is counted twice rather than missed.
    if spec.concurrency is not None:
        for stored_key, count in tx.fetch(_RUNNING, task=spec.name):
            used[key_of(spec, stored_key), "slot"] += count
    span = spec.rate.period * (1 + 1 / _STEPS_PER_PERIOD) + _START_JITTER if spec.rate else 0.0
    statement = _unexpired_permits(tx.dialect, spec.limit_key is not None)
    given = tx.dialect.bind_rows({"key": keys})
    rows = tx.fetch(statement, task=spec.name, after=tx.now, span=span, **given)
    for key, kind, count, first_expiry in rows:
        used[key, kind] += int(count)
        frees_at[key, kind] = first_expiry

    slots, starts = spec.concurrency or MAX_COUNT, spec.rate.count if spec.rate else MAX_COUNT
    return {
        key: Allowance(
            slots - used.get((key, "slot"), 0),
            starts - used.get((key, "rate"), 0),
            frees_at.get((key, "slot")),
            frees_at.get((key, "rate")),
        )
        for key in keys
    }


def try_lock(tx: Transaction, task: str) -> bool:
    """Only one server at a time may count a task's usage and then claim, or two would race."""
    return tx.try_lock(f"limit {task}")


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
def _unexpired_permits(dialect: Dialect, by_key: bool) -> Executable:
    """The totals of the given keys or, for a task with no `limit_key`, of all keys together."""
    query = select(permits.c.limit_key if by_key else sql("''"), permits.c.kind)
    query = query.add_columns(func.sum(permits.c.used), func.min(_EXPIRY)).where(
        permits.c.task == bindparam("task"), bindparam("after", type_=Double) < _EXPIRY
    )
    if by_key:
        keys = select(dialect.rows({"key": permits.c.limit_key.type})[1]["key"]).correlate(None)
        query = query.where(dialect.among_selected(permits.c.limit_key, keys))
        query = query.group_by(permits.c.limit_key)
    return query.group_by(permits.c.kind)
