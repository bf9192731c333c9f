"""Limits that several tasks share: which tasks those are, what they use, and which of them wait.

A server may have the code of only some of a limit's tasks, so each one stores what it knows.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import Executable, delete, select, tuple_

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.queue import limits
from stoker.storage.queue.limits import Allowance, Permit
from stoker.storage.queue.running import Running
from stoker.storage.schema.limits import limit_waits, shared_limits
from stoker.storage.schema.queue import servers
from stoker.storage.transaction import Transaction
from stoker.values.task_spec import MAX_COUNT, Limit, TaskSpec


@dataclass(frozen=True, slots=True)
class SharedLimit:
    limit: Limit
    #: Sorted, so that equal definitions are stored as equal text, which a claim reads once.
    tasks: tuple[str, ...]


class Wait(NamedTuple):
    """A task that a limit is refusing. Waits are served in the order in which they sort."""

    rank: int
    since: float
    task: str
    #: The limit's name.
    name: str
    expires_at: float


#: What each limit has left, by name. The call waits for the reply.
Allowances = Callable[[], dict[str, Allowance]]

_SHARED_LIMIT = TypeAdapter(SharedLimit)
_parse = lru_cache(maxsize=1024)(_SHARED_LIMIT.validate_json)
_ACTIVE_SERVERS = select(servers.c.id).where(servers.c.ended_at.is_(None))


def of_tasks(specs: Iterable[TaskSpec]) -> list[SharedLimit]:
    tasks = defaultdict(set)
    for spec in specs:
        for limit in spec.limits:
            tasks[limit].add(spec.name)
    return [SharedLimit(limit, tuple(sorted(names))) for limit, names in tasks.items()]


def combine(definitions: Iterable[SharedLimit]) -> dict[str, SharedLimit]:
    """By name, what applies: the strictest values of any definition, for the tasks of all."""
    combined: dict[str, SharedLimit] = {}
    for each in definitions:
        if other := combined.get(each.limit.name):
            tasks = tuple(sorted({*each.tasks, *other.tasks}))
            each = SharedLimit(each.limit.stricter(other.limit), tasks)
        combined[each.limit.name] = each
    return combined


def declare(tx: Transaction, server_id: int, specs: Iterable[TaskSpec]) -> list[Limit]:
    """Store a server's limits. Return the definitions of other servers that differ from them."""
    own = combine(of_tasks(specs))
    if not own:
        return []
    tx.execute(delete(shared_limits).where(shared_limits.c.server_id.not_in(_ACTIVE_SERVERS)))
    others = {each.limit for each in request_definitions(tx, own)()}
    rows = [
        {"name": name, "server_id": server_id, "definition": _SHARED_LIMIT.dump_json(each).decode()}
        for name, each in own.items()
    ]
    tx.upsert(shared_limits, rows)
    return [each for each in others if each != own[each.name].limit]


def request_definitions(tx: Transaction, names: Collection[str]) -> Callable[[], list[SharedLimit]]:
    """What the servers that have not ended say about these limits."""
    reply = tx.request(_definitions(tx.dialect), **tx.dialect.bind_rows({"name": list(names)}))
    return lambda: [_parse(text) for (text,) in reply.rows()]


def request_allowances(
    tx: Transaction, shared: Collection[SharedLimit], running: Running
) -> Allowances:
    """Request `running` first, as `allowances_of` explains."""
    slots = {task: Permit(task, "", limits.ANY_SLOT) for task in needing_slots(shared)}
    starts = {each.limit.name: _starts(each.limit) for each in shared if each.limit.rate}
    request = limits.request_permits(tx, [*slots.values(), *starts.values()])

    def allowance(each: SharedLimit, used: limits.Used, jobs: Counter[str]) -> Allowance:
        name, concurrency, rate = each.limit.name, each.limit.concurrency, each.limit.rate
        tasks = each.tasks if concurrency else ()
        held = [used[slots[task][:3]] for task in tasks if slots[task][:3] in used]
        in_use = sum(jobs[task] for task in tasks) + sum(count for count, _ in held)
        started, frees_at = used.get(starts[name][:3], (0, None)) if rate else (0, None)
        return Allowance(
            (concurrency or MAX_COUNT) - in_use,
            (rate.count if rate else MAX_COUNT) - started,
            min((until for _, until in held), default=None),
            frees_at,
        )

    def read() -> dict[str, Allowance]:
        jobs, used = Counter(task for _, task, *_ in running()), request()
        return {each.limit.name: allowance(each, used, jobs) for each in shared}

    return read


def needing_slots(shared: Iterable[SharedLimit]) -> list[str]:
    return sorted({task for each in shared if each.limit.concurrency for task in each.tasks})


def recent_starts(tx: Transaction, shared: SharedLimit) -> Counter[str]:
    """By task, the starts that count against the limit's rate."""
    used = limits.request_permits(tx, [_starts(shared.limit, task) for task in shared.tasks])()
    return Counter({task: count for (_, task, _), (count, _) in used.items()})


def record_starts(tx: Transaction, starts: Iterable[tuple[Limit, str]]) -> None:
    """Count one start of a task against each limit: in its total, and in the task's part of it."""
    limits.record_starts(
        tx,
        (
            (limits.stored_name(limit), limit.rate, key)
            for limit, task in starts
            if limit.rate
            for key in ("", task)
        ),
    )


def request_waits(tx: Transaction, names: Collection[str]) -> Callable[[], list[Wait]]:
    reply = tx.request(_waits(tx.dialect), **tx.dialect.bind_rows({"name": list(names)}))
    return lambda: list(map(Wait._make, reply.rows()))


def update_waits(tx: Transaction, changed: Sequence[Wait], ended: Sequence[Wait]) -> None:
    """Call it under the limits' locks."""
    tx.upsert(limit_waits, [wait._asdict() for wait in changed])
    if ended:
        keys = tx.bind(("name", "task"), [(wait.name, wait.task) for wait in ended])
        tx.send(_end_waits(tx.dialect), **keys)


def _starts(limit: Limit, task: str = "") -> Permit:
    return Permit(limits.stored_name(limit), task, "rate", limit.rate)


def _is_given(dialect: Dialect, name: Any) -> Any:
    given = select(dialect.rows({"name": name.type})[1]["name"]).correlate(None)
    return dialect.among_selected(name, given)


@per_dialect
def _definitions(dialect: Dialect) -> Executable:
    is_active = shared_limits.c.server_id.in_(_ACTIVE_SERVERS)
    found = select(shared_limits.c.definition).distinct()
    return found.where(_is_given(dialect, shared_limits.c.name), is_active)


@per_dialect
def _waits(dialect: Dialect) -> Executable:
    return select(*limit_waits.c[Wait._fields]).where(_is_given(dialect, limit_waits.c.name))


@per_dialect
def _end_waits(dialect: Dialect) -> Executable:
    name, task = limit_waits.c["name", "task"]
    given = select(*dialect.rows({"name": name.type, "task": task.type})[1].values())
    return delete(limit_waits).where(tuple_(name, task).in_(given.correlate(None)))
