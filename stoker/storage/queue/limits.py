"""How much of a task's concurrency and rate limits is left. Claims and the diagnosis both ask here.

Processing jobs count against the concurrency limit. The permits table holds the rest: recent
starts (kind 'rate'), and slots that are held for a silent server (kind 'slot'). A shared limit has
no keys, so each held slot has a second row (kind 'any slot') that is found without its key.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Double, Executable, bindparam, case, func, select, tuple_

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.queue.running import CLOCK_SLIP, Running, request_running
from stoker.storage.schema.limits import permits
from stoker.storage.schema.queue import jobs
from stoker.storage.transaction import Transaction, sql
from stoker.values.task_spec import MAX_COUNT, Limit, Rate, TaskSpec

#: A rate's period is cut into this many steps, and the starts within one step share a row.
_STEPS_PER_PERIOD = 200
#: A start counts this much longer than the period, since a job starts a little after its claim.
_START_JITTER = 0.02

ANY_SLOT = "any slot"

#: By task, key and kind: how many permits count, and when the first of them expires.
Used = dict[tuple[Any, ...], tuple[int, float]]
#: A task, its rate, a key and a time.
Start = tuple[str, Rate, str, float]


class Permit(NamedTuple):
    """Which permits to count."""

    task: str
    key: str
    kind: str
    rate: Rate | None = None


class Allowance(NamedTuple):
    """What is left of a shared limit, or of a task's own limits for one key."""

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

    def rate_frees_in(self, rate: Rate | None, started: int, now: float) -> float | None:
        """Seconds until the next start, if this many more starts use up the rate."""
        if rate is None or self.starts > started:
            return None
        return self.start_frees_at - now if self.start_frees_at else rate.period


def stored_name(limit: Limit) -> str:
    """The name of a shared limit's lock and permits. No task has it, as none has a tab."""
    return f"shared\t{limit.name}"


def key_of(spec: TaskSpec, limit_key: str | None) -> str:
    """The key that a job counts under, given the `limit_key` that was stored with it.

    Jobs with no stored key share the key "" until a claim gives them one. So do all jobs of a task
    that has no `limit_key`, including those that were stored with a key before a deploy dropped it.
    """
    return limit_key if spec.limit_key and limit_key else ""


def allowances_of(
    tx: Transaction,
    keys: Mapping[TaskSpec, Collection[str]],
    running: Running | None = None,
    as_of: float | None = None,
) -> dict[tuple[str, str], Allowance]:
    """What is left now or `as_of` a time, by task and key. The keys come from `key_of`."""
    # Running jobs are read first. An action can turn one into a held slot between the two reads,
    # and in this order it is counted twice rather than missed.
    running = running or request_running(tx, [spec.name for spec in keys if spec.concurrency])
    specs = {spec.name: spec for spec in keys}
    wanted = [
        Permit(spec.name, key, kind, spec.rate)
        for spec, of_task in keys.items()
        for kind, limit in (("slot", spec.concurrency), ("rate", spec.rate))
        for key in (of_task if limit else ())
    ]
    # A task with no `limit_key` also counts the permits that were taken under keys.
    unkeyed = [each for each in wanted if specs[each.task].limit_key is None]
    request = request_permits(tx, wanted, unkeyed, as_of)
    rows = (row[1:3] for row in running())
    jobs = Counter((task, key_of(specs[task], key)) for task, key in rows if task in specs)
    used, found = request(), {}
    for task, spec in specs.items():
        for key in keys[spec]:
            held, slot_frees_at = used.get((task, key, "slot"), (0, None))
            started, start_frees_at = used.get((task, key, "rate"), (0, None))
            slots = (spec.concurrency or MAX_COUNT) - held - jobs[task, key]
            starts = (spec.rate.count if spec.rate else MAX_COUNT) - started
            found[task, key] = Allowance(slots, starts, slot_frees_at, start_frees_at)
    return found


def request_permits(
    tx: Transaction,
    wanted: Sequence[Permit],
    unkeyed: Sequence[Permit] = (),
    as_of: float | None = None,
) -> Callable[[], Used]:
    """Those of `wanted` that are also in `unkeyed` include the permits of all other keys."""
    times = {"as_of": as_of, **tx.dialect.clock()}
    replies = [
        tx.request(_permits(tx.dialect, by_key), **_bind_permits(tx, rows), **times)
        for by_key, rows in ((True, wanted), (False, unkeyed))
        if rows
    ]

    def read() -> Used:
        used: Used = {}
        for row in (row for reply in replies for row in reply.rows()):
            which, count, first_expiry = row[:3], *row[3:]
            if count:
                others, expiry = used.get(which, (0, math.inf))
                used[which] = others + int(count), min(expiry, first_expiry)
        return used

    return read


def try_locks(tx: Transaction, specs: Collection[TaskSpec]) -> Callable[[], set[str]]:
    """Lock the tasks that are free, as two servers must not both count a limit's usage and claim.

    A task's locks are taken in one order, and only up to the first that is not free. Otherwise two
    servers could each get one of two locks that both need, time after time.
    """
    if tx.dialect.single_writer:
        return lambda: {spec.name for spec in specs}
    rows = [(spec.name, "\n".join([*map(stored_name, spec.limits), spec.name])) for spec in specs]
    reply = tx.request(_try_locks(tx.dialect), **tx.bind(("task", "locks"), rows))
    return lambda: {task for (task,) in reply.rows()}


def freed_keys(
    tx: Transaction, tasks: Collection[str], since: float, count: int
) -> Callable[[], list[tuple[Any, ...]]]:
    """The task and key of up to `count` permits that have expired since that time."""
    given = tx.dialect.bind_rows({"task": list(tasks)})
    return tx.request(_freed(tx.dialect), since=since, until=tx.now, count=count, **given).rows


def record_starts(tx: Transaction, starts: Iterable[tuple[str, Rate, str]]) -> None:
    """Count one start for each task, rate and key."""
    store_starts(tx, Counter((*start, tx.now) for start in starts), add=True)


def store_starts(tx: Transaction, starts: Counter[Start], *, add: bool) -> None:
    """Without `add`, these replace the starts that were counted in the same steps."""
    used: Counter[tuple[str, str, float]] = Counter()
    latest: dict[tuple[str, str, float], float] = {}
    for (task, rate, key, at), count in starts.items():
        step = rate.period / _STEPS_PER_PERIOD
        row = task, key, math.ceil((at + rate.period + _START_JITTER) / step) * step
        used[row] += count
        latest[row] = max(at, latest.get(row, at))
    rows = [_permit(*row[:2], "rate", row[2], count, latest[row]) for row, count in used.items()]
    tx.upsert(permits, rows, add=("used",) if add else ())


def hold_slots(tx: Transaction, slots: Iterable[tuple[str, str, float]]) -> None:
    """Hold one slot for each task, key and time at which it is freed."""
    held: Counter[tuple[str, str, str, float]] = Counter()
    for task, key, until in slots:
        held.update([(task, key, "slot", until), (task, "", ANY_SLOT, until)])
    rows = [_permit(*which, count, tx.now) for which, count in held.items()]
    tx.upsert(permits, rows, add=("used",))


def _permit(*values: object) -> dict[str, object]:
    names = ("task", "limit_key", "kind", "expires_at", "used", "last_taken_at")
    return dict(zip(names, values, strict=True))


def _bind_permits(tx: Transaction, wanted: Sequence[Permit]) -> dict[str, Any]:
    rows = [(task, key, kind, _span(rate)) for task, key, kind, rate in wanted]
    return tx.bind(("task", "key", "kind", "span"), rows)


def _span(rate: Rate | None) -> float:
    return rate.period * (1 + 1 / _STEPS_PER_PERIOD) + _START_JITTER if rate else 0.0


@per_dialect
def _try_locks(dialect: Dialect) -> Executable:
    given = dialect.rows({"task": jobs.c.task.type, "locks": jobs.c.task.type})[1]
    name = func.unnest(func.string_to_array(given["locks"], sql("chr(10)"))).column_valued("name")
    key = func.hashtextextended(sql("'stoker limit '").concat(name), sql("0"))
    taken_by_others = select(name).where(~func.pg_try_advisory_xact_lock(key))
    return select(given["task"]).where(~taken_by_others.exists())


@per_dialect
def _permits(dialect: Dialect, by_key: bool) -> Executable:
    """The unexpired permits of each given key or, without `by_key`, of all keys except ""."""
    name, now = permits.c.task.type, func.coalesce(bindparam("as_of", type_=Double), dialect.now)
    rows = dialect.rows({"task": name, "key": name, "kind": name, "span": Double()})[1]
    # Otherwise SQLite would take each given row apart again for every permit.
    table = select(*(column.label(label) for label, column in rows.items())).cte("wanted")
    table = table.prefix_with("MATERIALIZED")
    given = table.c
    # A start expires early if a deploy has shortened the rate's period since it was recorded.
    latest = permits.c.last_taken_at + given["span"]
    is_start = permits.c.kind == sql("'rate'")
    expiry = case((is_start & (permits.c.expires_at > latest), latest), else_=permits.c.expires_at)
    # After the clock is set back, the starts that now lie ahead would block the task until then.
    lies_ahead = is_start & (permits.c.last_taken_at > now + given["span"] + CLOCK_SLIP)
    unexpired = (
        permits.c.task == given["task"],
        permits.c.limit_key == given["key"] if by_key else permits.c.limit_key > given["key"],
        # These two seek in the primary key. A plain test of expires_at could use its own index.
        tuple_(permits.c.kind, permits.c.expires_at) > tuple_(given["kind"], now),
        permits.c.kind <= given["kind"],
        expiry > now,
        ~lies_ahead,
    )
    used = select(func.sum(permits.c.used))
    first = select(expiry).order_by(permits.c.kind, permits.c.expires_at).limit(1)
    totals = (
        each.where(*unexpired).correlate(table).scalar_subquery()
        for each in (used, first if by_key else select(func.min(expiry)))
    )
    return select(given["task"], given["key"], given["kind"], *totals)


@per_dialect
def _freed(dialect: Dialect) -> Executable:
    tasks = select(dialect.rows({"task": permits.c.task.type})[1]["task"]).correlate(None)
    return (
        select(permits.c.task, permits.c.limit_key)
        .where(
            permits.c.expires_at.between(bindparam("since"), bindparam("until")),
            dialect.among_selected(permits.c.task.concat(sql("''")), tasks),
        )
        .order_by(permits.c.expires_at)
        .limit(bindparam("count"))
    )
