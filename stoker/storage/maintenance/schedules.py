"""Keeping the stored schedules in step with the code, and with what operators ask."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Select, delete, func, select, update

from stoker.errors import ConfigurationError
from stoker.scheduling.ambiguity import AmbiguousCron
from stoker.scheduling.schedule import Missed, Overlap, ScheduleSpec
from stoker.storage.maintenance import stored_rules
from stoker.storage.maintenance.stored_rules import HIDDEN
from stoker.storage.queue import step_size
from stoker.storage.schema.queue import declarations, servers
from stoker.storage.schema.schedules import firings, schedules
from stoker.storage.transaction import Transaction, sql
from stoker.values.servers import ServerRecord

#: A schedule that is declared again within this many seconds, as in a restart, keeps its due time.
_BRIEF_RETIREMENT = 3600
#: A last firing that is this many seconds in the future shows that the clock was set back.
CLOCK_SLACK = 10
_REFUSALS_SHOWN = 10
IN_USE = schedules.c.retired_at.is_(None) | (schedules.c.retired_at == sql(repr(HIDDEN)))


@dataclass(frozen=True, slots=True)
class StoredSchedule:
    id: int
    app: str
    spec: ScheduleSpec
    in_code: bool
    paused: bool
    #: None while it is paused.
    next_at: float | None
    retired_at: float | None
    created_at: float
    skips_in_a_row: int
    last_fired_at: float | None
    last_job_id: int | None

    def waits_for_clock(self, now: float) -> bool:
        return now + CLOCK_SLACK < (self.last_fired_at or 0) < (self.next_at or 0)


def find(
    tx: Transaction, *conditions: ColumnElement[bool], lock: bool = False
) -> list[StoredSchedule]:
    query = select(schedules).where(*conditions).order_by(schedules.c.name, schedules.c.app)
    return list(map(stored, tx.execute(query.with_for_update() if lock else query)))


def save(tx: Transaction, app: str, specs: Sequence[ScheduleSpec], *, in_code: bool) -> None:
    """Add or replace schedules. Each keeps its pause, and its due time unless its rule changed."""
    tx.lock("schedules")
    _refuse_ambiguous(tx, app, [spec for spec in specs if spec.recurrence.is_ambiguous])
    _save_in_parts(tx, app, specs, in_code=in_code)


def restore(tx: Transaction, app: str, specs: Sequence[ScheduleSpec]) -> None:
    """Store again what a running server declares. It was accepted when that server started."""
    tx.lock("schedules")
    _save_in_parts(tx, app, specs, in_code=True)


def _refuse_ambiguous(tx: Transaction, app: str, specs: Sequence[ScheduleSpec]) -> None:
    """Only a schedule that is already stored with the same rule may stay ambiguous."""
    if not specs:
        return
    named = tx.among(schedules.c.name, [spec.name for spec in specs])

    def key(spec: ScheduleSpec) -> object:
        # Release 0.1.0 stored each ? as a star.
        return spec.name, spec.recurrence.simplified(), spec.recurrence.days

    # A retired one counts, because its server may only have been down while others ran.
    accepted = {key(old.spec) for old in find(tx, schedules.c.app == app, named)}
    if new := [spec for spec in specs if key(spec) not in accepted]:
        lines = [
            f"Schedule {each.name}: {each.recurrence.ambiguity(tx.now)}"
            for each in new[:_REFUSALS_SHOWN]
        ]
        if len(new) > len(lines):
            lines.append(f"{len(new) - len(lines):,} more are ambiguous.")
        raise AmbiguousCron("\n".join(lines))


def _save_in_parts(
    tx: Transaction, app: str, specs: Sequence[ScheduleSpec], *, in_code: bool
) -> None:
    for part in step_size.parts([len(spec.args) for spec in specs]):
        _save(tx, app, specs[part], in_code=in_code)
    tx.wake_servers()


def _save(tx: Transaction, app: str, specs: Sequence[ScheduleSpec], *, in_code: bool) -> None:
    named = tx.among(schedules.c.name, [spec.name for spec in specs])
    existing = {old.spec.name: old for old in find(tx, schedules.c.app == app, named, lock=True)}
    added, changed = [], []
    for spec in specs:
        row = _columns(spec) | {"in_code": in_code}
        old = existing.get(spec.name)
        if old is None:
            next_at = spec.recurrence.next_after(tx.now)
            added.append(row | {"app": app, "created_at": tx.now, "next_at": next_at})
        elif old.in_code and not in_code and old.retired_at is None:
            raise ConfigurationError(
                f"The schedule {spec.name} is declared in code; change it there."
            )
        elif old.spec != spec or old.in_code != in_code or old.retired_at is not None:
            changed.append(row | {"id": old.id, "next_at": _next_after_change(old, spec, tx.now)})
    tx.insert_rows(schedules, added)
    tx.update_rows(schedules, changed)


def too_far_ahead(tx: Transaction, app: str, *conditions: ColumnElement[bool]) -> dict[int, float]:
    """By id, new due times for the schedules that a wrong clock has left in the future."""
    query = select(*schedules.c["id", "next_at"], *stored_rules.COLUMNS).where(
        schedules.c.app == app, schedules.c.next_at.is_not(None), IN_USE, *conditions
    )

    @cache
    def corrected(next_at: float, *columns: Any) -> float | None:
        rule = stored_rules.read(*columns)
        return rule.next_after(tx.now) if rule.is_too_far_ahead(next_at, tx.now) else None

    return {row.id: at for row in tx.execute(query).all() if (at := corrected(*row[1:]))}


def bring_back(tx: Transaction, app: str, ids: Sequence[int]) -> int:
    """Correct the schedules that `too_far_ahead` has found, and return how many it changed."""
    tx.lock("schedules")
    named = tx.among(schedules.c.id, ids)
    tx.execute(select(schedules.c.id).where(named).with_for_update()).all()
    rows = [{"id": each, "next_at": at} for each, at in too_far_ahead(tx, app, named).items()]
    tx.update_rows(schedules, rows)
    return len(rows)


def ended_successors(tx: Transaction, server: ServerRecord) -> int:
    """How many servers of the same app started after this one and have since ended."""
    later = (servers.c.id > server.id, servers.c.app == server.app)
    return int(tx.execute(select(func.count(servers.c.ended_at)).where(*later)).scalar_one())


def take_over(tx: Transaction, server: ServerRecord, specs: Sequence[ScheduleSpec]) -> None:
    """Restore this server's version of each schedule that no newer server declares any more."""
    tx.lock("schedules")
    by_name = _declared(server.app).group_by(declarations.c.name)
    own = set(tx.execute(by_name.having(func.max(servers.c.id) == server.id)).scalars())
    restore(tx, server.app, [spec for spec in specs if spec.name in own])


def ambiguous(tx: Transaction, count: int) -> list[StoredSchedule]:
    # Most expressions end in a star, and many schedules share one.
    suspect = schedules.c.cron.not_like("% *") | schedules.c.rule.like("%?%")
    rules = tx.execute(select(*stored_rules.COLUMNS).where(IN_USE, suspect).distinct()).all()
    found = {tuple(each) for each in rules if stored_rules.read(*each).is_ambiguous}
    if not found:
        return []
    alike = tx.among(schedules.c.cron, list({each[0] for each in found}))
    rows = tx.execute(select(schedules.c.id, *stored_rules.COLUMNS).where(IN_USE, alike))
    ids = sorted(row.id for row in rows if tuple(row[1:]) in found)
    return find(tx, tx.among(schedules.c.id, ids[:count]))


def is_declared(tx: Transaction, schedule: StoredSchedule) -> bool:
    query = _declared(schedule.app).where(declarations.c.name == schedule.spec.name)
    return tx.execute(query.limit(1)).first() is not None


def has_undeclared(tx: Transaction, app: str) -> bool:
    return tx.execute(select(schedules.c.id).where(*_undeclared(app)).limit(1)).first() is not None


def retire_undeclared(tx: Transaction, app: str) -> None:
    """Retire the app's schedules from code that none of its servers declares any more."""
    tx.lock("schedules")
    tx.send(update(schedules).where(*_undeclared(app)).values(retired_at=tx.now))


def set_paused(tx: Transaction, schedule: StoredSchedule, paused: bool) -> bool:
    # A resumed schedule starts from now, so that it does not catch up on the pause in a burst.
    next_at = None if paused else schedule.spec.recurrence.next_after(tx.now)
    change = update(schedules).where(schedules.c.id == schedule.id, schedules.c.paused != paused)
    return tx.execute(change.values(paused=paused, next_at=next_at, skips_in_a_row=0)).rowcount > 0


def remove(tx: Transaction, ids: Sequence[int]) -> None:
    tx.send(delete(schedules).where(tx.among(schedules.c.id, ids)))
    tx.send(delete(firings).where(tx.among(firings.c.schedule_id, ids)))


def stored(row: Any) -> StoredSchedule:
    spec = ScheduleSpec(
        name=row.name,
        task=row.task,
        queue=row.queue,
        priority=row.priority,
        recurrence=stored_rules.read(row.cron, row.timezone, row.every, row.rule, row.retired_at),
        overlap=Overlap(row.overlap),
        missed=Missed(row.missed),
        args=row.args,
        limit_key=row.limit_key,
        options=row.options,
        fair_key=row.fair_key,
    )
    own = {name: getattr(row, name) for name in StoredSchedule.__slots__ if name != "spec"}
    if row.retired_at == HIDDEN:
        own["retired_at"] = None
    return StoredSchedule(spec=spec, **own)


def _columns(spec: ScheduleSpec) -> dict[str, Any]:
    plain = {name: getattr(spec, name) for name in ScheduleSpec.__slots__ if name != "recurrence"}
    return plain | stored_rules.columns(spec.recurrence)


def _next_after_change(old: StoredSchedule, spec: ScheduleSpec, now: float) -> float | None:
    fires_alike = old.spec.recurrence.simplified() == spec.recurrence.simplified()
    is_long_gone = old.retired_at is not None and now - old.retired_at > _BRIEF_RETIREMENT
    if old.paused or (fires_alike and not is_long_gone):
        return old.next_at
    return spec.recurrence.next_after(now)


def _declared(app: str) -> Select[Any]:
    return select(declarations.c.name).where(
        servers.c.ended_at.is_(None),
        servers.c.app == app,
        declarations.c.server_id == servers.c.id,
        declarations.c.kind == "schedule",
    )


def _undeclared(app: str) -> tuple[ColumnElement[bool], ...]:
    dropped = schedules.c.name.not_in(_declared(app))
    return schedules.c.app == app, schedules.c.in_code, IN_USE, dropped
