"""A job's steps. One that is running or has raised has no record, and comes from its history."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from stoker.admin.jobs.summaries import short_error
from stoker.admin.search.parser import fold
from stoker.admin.snapshot import Snapshot
from stoker.admin.views.steps import StepFailure, StepInfo, StepStatus
from stoker.errors import ArgumentError
from stoker.redaction.job_redactor import JobRedactor
from stoker.serialization import meta
from stoker.storage.maintenance import rollups
from stoker.storage.queries import step_rows
from stoker.storage.queries.job_rows import JobRow
from stoker.storage.queries.step_rows import Ending, StepRow
from stoker.storage.transaction import Transaction
from stoker.values.states import FINISHED, State
from stoker.values.steps import Kind
from stoker.values.stored_json import as_field
from stoker.values.text import checked_name
from stoker.values.times import optional_datetime, to_datetime

_LATEST_STEPS = 100
_LATEST_SIGNALS = 20
_LATEST_ENDINGS = 100
_NAMES_SUGGESTED = 10


def latest(tx: Transaction, job_id: int) -> list[StepRow]:
    if not step_rows.has_any(tx, job_id):
        return []
    keys = step_rows.latest_keys(tx, job_id, _LATEST_STEPS, early=False)
    keys += step_rows.latest_keys(tx, job_id, _LATEST_SIGNALS, early=True)
    return step_rows.read(tx, job_id, keys)


def count_beyond(tx: Transaction, job_id: int, records: Sequence[StepRow]) -> int:
    """How many records `latest` has left out."""
    if len(records) < _LATEST_SIGNALS:
        return 0
    return max(step_rows.count_by_kind(tx, job_id)[0] - len(records), 0)


def redactor_of(
    snapshot: Snapshot, row: JobRow, records: Sequence[StepRow], *more: str | None
) -> JobRedactor:
    """It knows the secrets in the job's arguments, its `meta`, these records and `more`."""
    values = (as_field(each.name, each.value) for each in records)
    stored = filter(None, [meta.in_options(row.options), *values, *more])
    return snapshot.job_redactor(row, *stored)


def named(snapshot: Snapshot, row: JobRow, name: str) -> tuple[list[StepRow], list[str]]:
    """The records, or else the steps without one, that an operator may mean by this name."""
    tx, name = snapshot.tx, checked_name(name, "A step's name")
    if keys := step_rows.keys_named(tx, row.id, [name]) or (
        step_rows.keys_in_any_case(tx, row.id, name)
    ):
        return step_rows.read(tx, row.id, keys, whole=True), []
    records, unstored = latest(tx, row.id), without_record(tx, row)
    hide = redactor_of(snapshot, row, records).text
    # An operator may know a name only as it is shown, with its secrets hidden.
    if keys := [each.key for each in records if hide(each.name) == name]:
        return step_rows.read(tx, row.id, keys, whole=len(keys) == 1), []
    if found := [each for each in unstored if fold(name) in (fold(each), fold(hide(each)))]:
        return [], found
    known = [f'"{hide(each)}"' for each in (*(record.name for record in records), *unstored)]
    listed = ", ".join(["…"] * (len(known) > _NAMES_SUGGESTED) + known[-_NAMES_SUGGESTED:])
    raise ArgumentError(f'Job {row.id} has no step "{name}". It has {listed or "none"}.')


def starting_point(snapshot: Snapshot, row: JobRow, name: str) -> tuple[str, int]:
    """The name to show, and the position from which a Requeue from this step discards."""
    records, unstored = named(snapshot, row, name)
    hide = redactor_of(snapshot, row, latest(snapshot.tx, row.id)).text
    if unstored:
        return hide(unstored[0]), step_rows.LAST
    placed = [(hide(each.name), each.position) for each in records if each.position]
    if not placed:
        raise ArgumentError(f'Job {row.id} has not come to the signal "{name}" yet.')
    if len(placed) > 1:
        raise ArgumentError(f'Several steps of job {row.id} match "{name}". Give the exact name.')
    return placed[0]


def without_record(tx: Transaction, row: JobRow) -> list[str]:
    """The steps that have begun, and have stored nothing."""
    endings = step_rows.endings(tx, row.id, _LATEST_ENDINGS)
    names = [each.step for each in endings if not each.is_discarded]
    names = list(dict.fromkeys([*names, *filter(None, [_running(row)])]))
    stored = set(step_rows.keys_named(tx, row.id, names)) if names else set()
    return [name for name in names if stored.isdisjoint(kind.key(name) for kind in Kind)]


def described(
    snapshot: Snapshot,
    row: JobRow,
    redactor: JobRedactor,
    records: Sequence[StepRow],
    unstored: Sequence[str],
) -> list[StepInfo]:
    """In the order of the job's calls, and then the early signals."""
    if not (names := [*(each.name for each in records), *unstored]):
        return []
    endings: dict[str, list[Ending]] = defaultdict(list)
    for ending in step_rows.endings(snapshot.tx, row.id, _LATEST_ENDINGS, names):
        endings[ending.step].append(ending)
    batch_ids = [each.batch_id for each in records if each.batch_id]
    counts = rollups.batch_counts(snapshot.tx, batch_ids) if batch_ids else {}
    found = [
        _stored(snapshot.now, row, redactor, each, counts.get(each.batch_id or 0, {}))
        for each in records
    ]
    for name in unstored:
        status = StepStatus.RUNNING if name == _running(row) else StepStatus.INTERRUPTED
        if row.wait == Kind.SNOOZE and any(each.run == row.run for each in endings[name]):
            status = StepStatus.WAITING
        step = StepInfo(name, Kind.STEP, status, status != StepStatus.INTERRUPTED)
        found.append(_timed(snapshot, row, step) if status == StepStatus.RUNNING else step)
    shown = [_with_errors(row, redactor, each, endings[each.name]) for each in found]
    return sorted(shown, key=lambda each: each.status == StepStatus.EARLY)


def _running(row: JobRow) -> str | None:
    return row.step if row.state == State.PROCESSING else None


def _timed(snapshot: Snapshot, row: JobRow, step: StepInfo) -> StepInfo:
    """No start is stored for a running step, so it counts from what came before it in the run."""
    began = max(row.started_at or snapshot.now, step_rows.last_end(snapshot.tx, row.id, row.run))
    return replace(step, started_at=to_datetime(began), duration=max(snapshot.now - began, 0))


def _stored(
    now: float, row: JobRow, redactor: JobRedactor, record: StepRow, counts: dict[State, int]
) -> StepInfo:
    is_current = row.waits_for == record.key
    is_open = is_current if record.kind == Kind.SLEEP else record.finished_at is None
    end = record.until if record.kind == Kind.SLEEP else record.finished_at
    if not is_open:
        status, counted_to = StepStatus(record.status), end and min(end, now)
    elif row.state in FINISHED:
        status, counted_to = StepStatus.INTERRUPTED, None
    else:
        status, counted_to = StepStatus.WAITING, now
    return StepInfo(
        record.name,
        record.kind,
        status,
        is_current=is_current,
        position=record.position,
        started_at=to_datetime(record.started_at),
        finished_at=None if is_open else optional_datetime(counted_to),
        duration=max(counted_to - record.started_at, 0) if counted_to and record.position else None,
        until=optional_datetime(record.until),
        value=redactor.field(record.name, record.value),
        value_bytes=record.value_bytes or 0,
        is_value_omitted=bool(record.value_bytes) and record.value is None,
        actor=record.actor,
        batch_id=record.batch_id,
        children={state: count for state, count in counts.items() if count},
    )


def _with_errors(
    row: JobRow, redactor: JobRedactor, step: StepInfo, endings: list[Ending]
) -> StepInfo:
    errors = [
        StepFailure(each.run, to_datetime(each.at), error)
        for each in endings
        if (error := short_error(redactor, each.error_type, each.error_message))
    ]
    step = replace(step, name=redactor.text(step.name), errors=errors)
    if not endings or step.status in (StepStatus.DONE, StepStatus.EARLY, StepStatus.WAITING):
        return step
    last = endings[-1]
    has_failed = step.status == StepStatus.INTERRUPTED and last.error_type
    return replace(
        step,
        status=StepStatus.FAILED if has_failed else step.status,
        is_current=step.is_current or (last.run == row.run and row.state != State.SUCCEEDED),
        finished_at=to_datetime(last.at) if has_failed else step.finished_at,
        error=errors[-1].error if errors else None,
    )
