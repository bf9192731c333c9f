"""Pages of jobs, and all the matches of a search."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from stoker.admin.context import Context, page_size
from stoker.admin.jobs.summaries import common_fields, summaries
from stoker.admin.search import cursors
from stoker.admin.search.planner import Plan, plan
from stoker.admin.search.scanner import Scan
from stoker.admin.search.suggestions import hint
from stoker.admin.snapshot import Snapshot, take_snapshot
from stoker.admin.views.jobs import JobPage, JobSummary
from stoker.redaction.job_redactor import JobRedactor
from stoker.storage.queries import job_rows
from stoker.storage.queries.job_rows import JobRow
from stoker.storage.queries.job_search import Key
from stoker.values.stored_json import to_text
from stoker.values.task_spec import MAX_COUNT, whole_number
from stoker.values.times import to_datetime

Item = TypeVar("Item")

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
) -> JobPage:
    limit = page_size(limit)
    deadline = time.monotonic() + time_limit
    with take_snapshot(context) as snapshot:
        planned = plan(snapshot, state, query)
        scan = Scan(planned, snapshot.redactor, _position(planned, cursor))
        found: list[Key] = []
        # One extra match shows that there is a next page, unless the total already rules it out.
        enough = limit + 1 if cursor or planned.total is None else min(limit + 1, planned.total)
        timed_out = False
        while not (scan.done or timed_out or len(found) >= enough):
            found += scan.step(snapshot.tx, limit + 1)
            timed_out = time.monotonic() > deadline and not scan.done and len(found) < enough
        following, note = None, planned.note
        if len(found) > limit:
            following = cursors.encode(*found[limit - 1])
        elif timed_out and scan.position:
            following = cursors.encode(*scan.position)
            note = (
                f"The search stopped at its time limit, after at least {scan.passed:,} jobs, "
                f"at job {scan.position[-1]}. The next page goes on from there."
            )
        if not (found or cursor):
            note = f"{note} {hint(query)}".strip()
        rows = job_rows.listed(
            snapshot.tx, [key[-1] for key in found[:limit]], tracebacks=tracebacks
        )
        items = summaries(snapshot, _still_matching(planned, rows))
        now = to_datetime(snapshot.now)
    return JobPage(items, following, planned.listing, planned.total, timed_out, note, now)


def all_matches(context: Context, state: str | None, query: str) -> Iterator[JobSummary]:
    def read(snapshot: Snapshot, planned: Plan, ids: list[int]) -> list[JobSummary]:
        return summaries(snapshot, _still_matching(planned, job_rows.listed(snapshot.tx, ids)))

    return scan_all(context, state, query, 1_000, read)[1]


def export(context: Context, state: str | None, query: str) -> Iterator[str]:
    def read(snapshot: Snapshot, planned: Plan, ids: list[int]) -> list[str]:
        rows = _still_matching(planned, job_rows.whole(snapshot.tx, ids))
        snapshot.load_servers({row.server_id for row in rows})
        return [_line(snapshot, row) for row in rows]

    return scan_all(context, state, query, 100, read)[1]


def scan_all(
    context: Context,
    state: str | None,
    query: str,
    at_once: int,
    read: Callable[[Snapshot, Plan, list[int]], list[Item]],
) -> tuple[Plan, Iterator[Item]]:
    """Pass every match to `read`, in chunks. No transaction is open while an item is yielded."""
    with take_snapshot(context) as snapshot:
        planned = plan(snapshot, state, query)
        scan = Scan(planned, snapshot.redactor)

    def items() -> Iterator[Item]:
        while not scan.done:
            with take_snapshot(context) as snapshot:
                ids = [key[-1] for key in scan.step(snapshot.tx, at_once)]
                found = read(snapshot, planned, ids) if ids else []
            yield from found

    return planned, items()


def _still_matching(planned: Plan, rows: list[JobRow]) -> list[JobRow]:
    # On PostgreSQL a job can move on between the statement that finds it and the one that reads it.
    return [row for row in rows if row.state in planned.states]


def _position(planned: Plan, cursor: str | None) -> Key | None:
    if not cursor or planned.index_scan is None:
        return None
    order = planned.index_scan.path.index.order
    key = cursors.decode(cursor, [float if name.endswith("_at") else int for name in order])
    if order[0] == "rank":
        whole_number(key[0], "The priority in a cursor", lowest=-MAX_COUNT)
    return key


def _line(snapshot: Snapshot, row: JobRow) -> str:
    redactor = JobRedactor(snapshot.redactor, row.args)
    fields = common_fields(snapshot, row, None)
    error = redactor.error(row.error_type, row.error_message, row.error_traceback)
    line = {name: fields[name] for name in (*_EXPORTED, *_EXPORTED_TIMES, "server")}
    values = {"args": redactor.args(), "result": redactor.value(row.result), "error": error}
    return to_text(line | values) + "\n"
