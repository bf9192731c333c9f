"""Pages of jobs, and all the matches of a search."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from stoker.admin.context import Context, page_size
from stoker.admin.jobs.searches import Prepared, prepare, prepare_for_action
from stoker.admin.jobs.summaries import common_fields, listed, result_name, summaries
from stoker.admin.search import cursors
from stoker.admin.search.planner import Plan
from stoker.admin.search.scanner import Scan
from stoker.admin.search.suggestions import hint
from stoker.admin.snapshot import Snapshot, take_snapshot
from stoker.admin.views.jobs import JobPage, JobSummary
from stoker.storage.queries import job_rows
from stoker.storage.queries.job_rows import JobRow
from stoker.storage.queries.job_search import Key
from stoker.values.stored_json import to_text
from stoker.values.task_spec import MAX_COUNT, whole_number
from stoker.values.times import to_datetime

Item = TypeVar("Item")

#: The cursor that follows a page with nothing but the job that was found by its id.
_AFTER_THE_ID = cursors.encode()
_EXPORTED = ("id", "task", "queue", "state", "priority", "failures", "batch_id", "schedule_id")
_EXPORTED_TIMES = ("created_at", "due_at", "started_at", "finished_at")


def page(
    context: Context,
    state: str | None,
    query: str,
    cursor: str | None,
    limit: int,
    time_limit: float,
    tracebacks: bool,
    order: str | None = None,
) -> JobPage:
    limit = page_size(limit)
    deadline = time.monotonic() + time_limit
    with take_snapshot(context) as snapshot:
        planned, by_id = prepare(snapshot, state, query, order)
        scan = Scan(planned, snapshot.redactor_at, _position(planned, cursor))
        first = [] if cursor else by_id
        room = limit - len(first)
        found: list[Key] = []
        # One extra match shows that there is a next page, unless the total already rules it out.
        enough = room + 1 if cursor or planned.total is None else min(room + 1, planned.total)
        timed_out = False
        while not (scan.done or timed_out or len(found) >= enough):
            found += [key for key in scan.step(snapshot.tx, limit + 1) if key[-1] not in by_id]
            timed_out = time.monotonic() > deadline and not scan.done and len(found) < enough
        following, note = None, planned.note
        if len(found) > room:
            following = cursors.encode(*found[room - 1]) if room else _AFTER_THE_ID
        elif timed_out and scan.position:
            following = cursors.encode(*scan.position)
            note = (
                f"The search stopped at its time limit, after at least {scan.passed:,} jobs, "
                f"at job {scan.position[-1]}. The next page goes on from there."
            )
        ids = first + [key[-1] for key in found[:room]]
        if not (ids or cursor):
            note = f"{note} {hint(query, {count.queue for count in snapshot.counts})}".strip()
        rows = listed(snapshot, ids, tracebacks=tracebacks)
        items = summaries(snapshot, _still_matching(planned, rows))
        now = to_datetime(snapshot.now)
    total = None if by_id else planned.total
    return JobPage(items, following, planned.listing, total, timed_out, note, now, planned.sort)


def all_matches(
    context: Context, state: str | None, query: str, order: str | None
) -> Iterator[JobSummary]:
    def read(snapshot: Snapshot, planned: Plan, ids: list[int]) -> list[JobSummary]:
        return summaries(snapshot, _still_matching(planned, listed(snapshot, ids)))

    return scan_all(context, state, query, 1_000, read, partial(prepare, order=order))[1]


def export(context: Context, state: str | None, query: str) -> Iterator[str]:
    def read(snapshot: Snapshot, planned: Plan, ids: list[int]) -> list[str]:
        rows = _still_matching(planned, job_rows.whole(snapshot.tx, ids))
        snapshot.load_servers({row.server_id for row in rows})
        return [_line(snapshot, row) for row in rows]

    return scan_all(context, state, query, 100, read, partial(prepare, order=None))[1]


def scan_all(
    context: Context,
    state: str | None,
    query: str,
    at_once: int,
    read: Callable[[Snapshot, Plan, list[int]], list[Item]],
    prepare: Callable[[Snapshot, str | None, str], Prepared] = prepare_for_action,
) -> tuple[Plan, Iterator[Item]]:
    """Pass every match to `read`, in chunks. No transaction is open while an item is yielded."""
    with take_snapshot(context) as snapshot:
        planned, by_id = prepare(snapshot, state, query)
        scan = Scan(planned, snapshot.redactor_at)
        first = read(snapshot, planned, by_id) if by_id else []

    def items() -> Iterator[Item]:
        yield from first
        while not scan.done:
            with take_snapshot(context) as snapshot:
                ids = [key[-1] for key in scan.step(snapshot.tx, at_once) if key[-1] not in by_id]
                found = read(snapshot, planned, ids) if ids else []
            yield from found

    return planned, items()


def _still_matching(planned: Plan, rows: list[JobRow]) -> list[JobRow]:
    # On PostgreSQL a job can move on between the statement that finds it and the one that reads it.
    return [row for row in rows if row.state in planned.states]


def _position(planned: Plan, cursor: str | None) -> Key | None:
    if not cursor or cursor == _AFTER_THE_ID or planned.index_scan is None:
        return None
    order = planned.index_scan.path.index.order
    key = cursors.decode(cursor, [float if name.endswith("_at") else int for name in order])
    if order[0] == "rank":
        whole_number(key[0], "The priority in a cursor", lowest=-MAX_COUNT)
    return key


def _line(snapshot: Snapshot, row: JobRow) -> str:
    redactor = snapshot.job_redactor(row)
    fields = common_fields(snapshot, row, None)
    error = redactor.error(row.error_type, row.error_message, row.error_traceback)
    line = {name: fields[name] for name in (*_EXPORTED, *_EXPORTED_TIMES, "server")}
    result = redactor.field(result_name(snapshot, row), row.result)
    values = {"args": redactor.args(), "result": result, "error": error}
    return to_text(line | values) + "\n"
