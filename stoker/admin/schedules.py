"""Schedules: listing, pausing, triggering and removing them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from stoker.admin.context import MAX_PAGE_SIZE, Context, checked_id, not_found, page_size
from stoker.admin.diagnosis.jobs import LATE_AFTER
from stoker.admin.search import cursors
from stoker.admin.search.parser import fold, parse_id
from stoker.admin.snapshot import Snapshot
from stoker.admin.views.schedules import Firing, ScheduleInfo, SchedulePage
from stoker.errors import ArgumentError
from stoker.redaction.job_redactor import JobRedactor
from stoker.redaction.redactor import Redactor
from stoker.scheduling.recurrence import Recurrence
from stoker.scheduling.timezones import zone
from stoker.serialization.job_spec import JobOptions
from stoker.serialization.payload import PREVIEW_LENGTH, shorten
from stoker.storage.maintenance import scheduler, schedules
from stoker.storage.maintenance.schedules import StoredSchedule
from stoker.storage.queries import job_rows, summaries
from stoker.storage.queries.names import schedule_names
from stoker.storage.queries.schedule_order import ScheduleOrder
from stoker.storage.queue import audit
from stoker.storage.transaction import Transaction
from stoker.values.states import State
from stoker.values.stored_json import parse
from stoker.values.text import checked_name
from stoker.values.times import to_datetime

_NEXT_TIMES = 3
_FIRINGS_LISTED = 5


def page(context: Context, query: str, cursor: str | None, limit: int, sort: str) -> SchedulePage:
    text = checked_name(query, "The search") if query.strip() else ""
    order = ScheduleOrder.parse(sort)
    after = cursors.decode(cursor, [order.kind, int]) if cursor else None
    with context.database.read() as tx:
        found = summaries.schedules_in_use(tx, text, after, page_size(limit) + 1, order)
        last = found[limit - 1] if len(found) > limit else None
        matching = [s for s in found[:limit] if fold(text) in fold(f"{s.spec.name}\0{s.spec.task}")]
        items = infos(context, tx, matching, whole=False)
    return SchedulePage(items, cursors.encode(order.key_of(last), last.id) if last else None)


def get(context: Context, which: int | str) -> ScheduleInfo:
    with context.database.read() as tx:
        return infos(context, tx, [find(context, tx, which)], whole=True)[0]


def remove(context: Context, which: int | str) -> None:
    with context.database.write() as tx:
        tx.lock("schedules")
        schedule = find(context, tx, which, lock=True)
        if schedules.is_declared(tx, schedule):
            name = schedule.spec.name
            raise ArgumentError(
                f"The schedule {name} is declared in code that a server of the app "
                f"{schedule.app} runs: remove it there, or pause it."
            )
        schedules.remove(tx, [schedule.id])
        audit.record(tx, context.actor, "remove", f"schedule {schedule.spec.name}")


def trigger(context: Context, which: int | str) -> int:
    with context.database.write() as tx:
        schedule = find(context, tx, which, lock=True)
        job_id = scheduler.trigger(tx, schedule, Snapshot(context, tx).redactor)
        target = f"schedule {schedule.spec.name}, as job {job_id}"
        audit.record(tx, context.actor, "trigger", target, job_id=job_id)
    return job_id


def set_paused(context: Context, which: int | str, paused: bool) -> bool:
    with context.database.write() as tx:
        schedule = find(context, tx, which, lock=True)
        changed = schedules.set_paused(tx, schedule, paused)
        if changed:
            action = "pause" if paused else "resume"
            audit.record(tx, context.actor, action, f"schedule {schedule.spec.name}")
            tx.wake_servers()
    return changed


def find(
    context: Context, tx: Transaction, which: int | str, *, lock: bool = False
) -> StoredSchedule:
    """Find a schedule by id or name. If several apps use the name, prefer this app's."""
    schedule_id = which
    if isinstance(which, str):
        name = checked_name(which, "A schedule's name")
        # The name "default" identifies no app: a command with only a database URL has it too.
        app = None if context.settings.name == "default" else context.settings.name
        same = named(tx, name, app) or named(tx, name)
        if len(same) > 1:
            each_id = ", ".join(f"{each.id} (app {each.app})" for each in same)
            raise ArgumentError(
                f"Several schedules are named {name}. Give one of their ids: {each_id}."
            )
        schedule_id = same[0].id if same else parse_id(name) or 0
    ids = [checked_id(schedule_id, "schedule")] if schedule_id else []
    for schedule in summaries.schedules_by_id(tx, ids, lock=lock):
        return schedule
    raise not_found("schedule", which)


def named(tx: Transaction, name: str, app: str | None = None) -> list[StoredSchedule]:
    """The schedules with this name. Letter case matters only if it tells some apart."""
    ids = [each for each, found in schedule_names(tx, name).items() if fold(found) == fold(name)]
    in_use = [
        each
        for each in summaries.schedules_by_id(tx, ids)
        if each.retired_at is None and app in (None, each.app)
    ]
    return [each for each in in_use if each.spec.name == name] or in_use


def infos(
    context: Context, tx: Transaction, found: Sequence[StoredSchedule], *, whole: bool
) -> list[ScheduleInfo]:
    count = scheduler.FIRINGS_KEPT if whole else _FIRINGS_LISTED
    rows = summaries.latest_firings(tx, [schedule.id for schedule in found], count)
    seen = job_rows.states_and_runs(tx, [row.job_id for row in rows if row.job_id])
    firings = defaultdict(list)
    for row in rows:
        state = State(seen[row.job_id][0]) if row.job_id in seen else None
        entry = Firing(to_datetime(row.due_at), row.outcome, row.times, row.job_id, state)
        firings[row.schedule_id].append(entry)
    redactor = Snapshot(context, tx).redactor
    return [_info(redactor, each, firings[each.id], tx.now, whole) for each in found]


def _info(
    redactor: Redactor, schedule: StoredSchedule, firings: list[Firing], now: float, whole: bool
) -> ScheduleInfo:
    spec, rule = schedule.spec, schedule.spec.recurrence
    next_at = schedule.next_at if schedule.retired_at is None else None
    upcoming = [] if next_at is None else _upcoming(rule, next_at)
    args = JobRedactor(redactor, spec.args).args()
    if isinstance(args, dict) and not whole and len(spec.args) > PREVIEW_LENGTH:
        args = parse(shorten(args))
    options = JobOptions.load(spec.options)
    return ScheduleInfo(
        id=schedule.id,
        name=spec.name,
        app=schedule.app,
        task=spec.task,
        queue=spec.queue,
        priority=spec.priority,
        retries=options.retries,
        timeout=options.timeout,
        args=args,
        description=rule.describe(),
        cron=rule.cron,
        days=rule.days,
        ambiguity=rule.ambiguity(now),
        every=rule.every,
        timezone=rule.timezone,
        overlap=spec.overlap,
        missed=spec.missed,
        in_code=schedule.in_code,
        paused=schedule.paused,
        next_times=list(map(to_datetime, upcoming)),
        next_times_in_zone=[to_datetime(at).astimezone(zone(rule.timezone)) for at in upcoming],
        overdue_by=now - next_at if next_at and now - next_at > LATE_AFTER else None,
        skips_in_a_row=schedule.skips_in_a_row,
        firings=firings,
    )


@lru_cache(maxsize=MAX_PAGE_SIZE)
def _upcoming(rule: Recurrence, next_at: float) -> Sequence[float]:
    """An open page asks every two seconds, and cron times are slow to find, so they are cached."""
    return rule.upcoming(next_at, _NEXT_TIMES)
