"""One job: its values, relatives, logs and live stack."""

import time

from stoker.admin.context import Context, checked_id, not_found, page_size
from stoker.admin.diagnosis.jobs import diagnose, expiry_of, options_of, timeout_and_retries
from stoker.admin.jobs import steps
from stoker.admin.jobs.history import history
from stoker.admin.jobs.run_times import run_times
from stoker.admin.jobs.summaries import common_fields, result_name
from stoker.admin.search import cursors
from stoker.admin.snapshot import Snapshot, take_snapshot
from stoker.admin.views.jobs import JobInfo, LogEntry, Ref, Relative, RunLog, Stack
from stoker.admin.views.steps import StepPage
from stoker.errors import ArgumentError, NotFound
from stoker.serialization import meta
from stoker.serialization.limit_keys import plain_fair_key
from stoker.storage.queries import job_rows, step_rows
from stoker.storage.queries.job_rows import JobRow, Relation
from stoker.storage.queue import audit, run_reports
from stoker.storage.transaction import Transaction
from stoker.values.states import State
from stoker.values.stored_json import as_field
from stoker.values.task_spec import whole_number
from stoker.values.times import optional_datetime, to_datetime

_MOST_RELATIVES = 50
#: Seconds until a request for a stack is given up. A server usually answers within one.
_STACK_TIMEOUT = 15.0


def job(context: Context, job_id: int) -> JobInfo:
    while True:
        with take_snapshot(context) as snapshot:
            row = read_row(snapshot.tx, job_id)
            info = _info(snapshot, row)
            # On PostgreSQL the job can change between two statements. If it did, read it again.
            seen = job_rows.states_and_runs(snapshot.tx, [job_id])
        if seen.get(job_id) == (row.state, row.run):
            return info


def step_page(
    context: Context, job_id: int, name: str | None, cursor: str | None, limit: int
) -> StepPage:
    start = cursors.decode(cursor, [int, str]) if cursor else (0, "")
    following = None
    with take_snapshot(context) as snapshot:
        tx = snapshot.tx
        row = read_row(tx, job_id)
        if name is None:
            keys = step_rows.keys_after(tx, job_id, start, page_size(limit) + 1)
            records = step_rows.read(tx, job_id, keys[:limit])
            if len(keys) > limit and records:
                following = cursors.encode(records[-1].position or step_rows.LAST, records[-1].key)
            unstored = [] if following else steps.without_record(tx, row)
        else:
            records, unstored = steps.named(snapshot, row, name)
        redactor = steps.redactor_of(snapshot, row, [*records, *steps.latest(tx, job_id)])
        return StepPage(steps.described(snapshot, row, redactor, records, unstored), following)


def log(context: Context, job_id: int, run: int | None, after: int) -> RunLog:
    with take_snapshot(context) as snapshot:
        tx = snapshot.tx
        row = read_row(tx, job_id)
        if run is None:
            run = _last_started(tx, row)
        elif not 0 < whole_number(run, "run") <= row.run:
            raise NotFound(f"Job {job_id} has no run {run}.")
        lines = run_reports.log(tx, job_id, run)
        # What it has stored counts too: a job may log a secret before storing it.
        records, result = steps.latest(tx, job_id), as_field(result_name(snapshot, row), row.result)
        later = run_reports.later_secrets(tx, job_id, run) if run < row.run else []
        noted = [*later, *(line.message for line in lines if line.lists_secrets)]
        redactor = steps.redactor_of(snapshot, row, records, row.checkpoint, result, *noted)
    shown = [
        LogEntry(
            line.number,
            to_datetime(line.at),
            line.level,
            line.logger,
            redactor.text(line.message),
        )
        for line in lines
        if line.number > after and not (line.is_dropped or line.lists_secrets)
    ]
    kept = sum(not line.is_dropped for line in lines)
    return RunLog(run, shown, lines[-1].number - kept if lines else 0)


def request_stack(context: Context, job_id: int) -> Stack:
    with context.database.write() as tx:
        row = read_row(tx, job_id)
        if row.state != State.PROCESSING:
            raise ArgumentError(f"Job {job_id} has no stack: it is {row.state}, not running.")
        if not _is_running(Snapshot(context, tx), row):
            raise ArgumentError(f"Job {job_id} is possibly aborted: its server cannot answer.")
        run_reports.request_stack(tx, job_id, row.run)
        audit.record(tx, context.actor, "show stack", f"job {job_id}", 0, job_id=job_id)
        return Stack(row.run, to_datetime(tx.now), None, None, pending=True)


def stack(context: Context, job_id: int, wait: float) -> Stack | None:
    deadline = time.monotonic() + wait
    while (found := _stack(context, job_id)) and found.pending and time.monotonic() < deadline:
        time.sleep(0.05)
    return found


def _stack(context: Context, job_id: int) -> Stack | None:
    with take_snapshot(context) as snapshot:
        row = read_row(snapshot.tx, job_id)
        asked = run_reports.stack(snapshot.tx, job_id)
        if asked is None:
            return None
        unanswered = asked.stack is None and snapshot.now < asked.requested_at + _STACK_TIMEOUT
        return Stack(
            run=asked.run,
            requested_at=to_datetime(asked.requested_at),
            taken_at=optional_datetime(asked.taken_at),
            text=asked.stack and snapshot.job_redactor(row).text(asked.stack),
            pending=unanswered and asked.run == row.run and _is_running(snapshot, row),
        )


def _last_started(tx: Transaction, row: JobRow) -> int:
    """The latest run that started. A claim that never started also uses up a run number."""
    return row.run if row.started_at else job_rows.last_recorded_run(tx, row.id) or row.run


def _is_running(snapshot: Snapshot, row: JobRow) -> bool:
    return row.state == State.PROCESSING and snapshot.is_alive(snapshot.server(row.server_id))


def read_row(tx: Transaction, job_id: int) -> JobRow:
    for row in job_rows.whole(tx, [checked_id(job_id, "job")]):
        return row
    raise not_found("job", job_id)


def _info(snapshot: Snapshot, row: JobRow) -> JobInfo:
    tx = snapshot.tx
    records = steps.latest(tx, row.id)
    redactor = steps.redactor_of(snapshot, row, records)
    shown = steps.described(snapshot, row, redactor, records, steps.without_record(tx, row))
    parent = options_of(row).parent
    parents = job_rows.parents(tx, row.id, _MOST_RELATIVES + 1)
    children = job_rows.children(tx, row.id, _MOST_RELATIVES + 1)
    entries, runs = history(snapshot, row, redactor, bool(parents))
    timeout, retries = timeout_and_retries(snapshot, row)
    batch = row.batch_id and snapshot.batch_name(row.batch_id)
    schedule = row.schedule_id and job_rows.schedule_name(tx, row.schedule_id)
    common = common_fields(snapshot, row, diagnose(snapshot, [row]).get(row.id))
    common["duration"] = run_times(snapshot, [row]).get(row.id)
    return JobInfo(
        **common,
        args=redactor.args(),
        error=redactor.error(row.error_type, row.error_message, row.error_traceback),
        result=redactor.field(result_name(snapshot, row), row.result),
        checkpoint=redactor.value(row.checkpoint),
        meta=redactor.value(meta.in_options(row.options)) or {},
        expires_at=optional_datetime(expiry_of(row)),
        unique_key=row.unique_key and redactor.text(row.unique_key),
        limit_key=row.limit_key and redactor.text(row.limit_key),
        fair_key=row.fair_key and redactor.text(plain_fair_key(row.fair_key)),
        timeout=timeout,
        retries=retries,
        history=entries,
        runs=runs,
        steps=shown,
        more_steps=steps.count_beyond(tx, row.id, records),
        step=next((each.name for each in reversed(shown) if each.is_current), None),
        parent=Ref(parent, job_rows.task_names(tx, [parent]).get(parent, "")) if parent else None,
        parents=list(map(_relative, parents[:_MOST_RELATIVES])),
        children=list(map(_relative, children[:_MOST_RELATIVES])),
        more_parents=len(parents) > _MOST_RELATIVES,
        more_children=len(children) > _MOST_RELATIVES,
        batch=Ref(row.batch_id, batch) if row.batch_id and batch else None,
        schedule=Ref(row.schedule_id, schedule) if row.schedule_id and schedule else None,
        now=to_datetime(snapshot.now),
    )


def _relative(relation: Relation) -> Relative:
    return Relative(
        "batch" if relation.is_batch else "job",
        relation.id,
        relation.name or "",
        relation.state or "removed",
        relation.condition,
    )
