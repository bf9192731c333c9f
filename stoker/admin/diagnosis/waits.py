"""What a job waits for between two runs: a time, a signal or its children."""

from collections.abc import Mapping, Sequence

from stoker.admin.diagnosis import enqueued, links
from stoker.admin.snapshot import Snapshot
from stoker.admin.views.jobs import Code, Diagnosis, Listing
from stoker.redaction.job_redactor import JobRedactor
from stoker.storage.maintenance import rollups
from stoker.storage.queries import step_rows
from stoker.storage.queries.job_rows import JobRow
from stoker.values.states import UNFINISHED, State
from stoker.values.steps import Kind
from stoker.values.times import humanise, optional_datetime

_NOT_DONE = (*reversed(UNFINISHED), State.FAILED, State.DELETED)


def diagnose(snapshot: Snapshot, rows: Sequence[JobRow]) -> dict[int, Diagnosis]:
    """Diagnose those that are in such a wait."""
    rows = [row for row in rows if row.wait]
    records = step_rows.waits(snapshot.tx, [row.id for row in rows])
    batch_ids = [each.batch_id for each in records.values() if each.batch_id]
    counts = rollups.batch_counts(snapshot.tx, batch_ids) if batch_ids else {}
    found = {}
    for row in rows:
        kind, record = row.wait, records.get(row.id)
        name = JobRedactor(snapshot.redactor, row.args).text(record.name) if record else ""
        if kind == Kind.SNOOZE:
            sentence = f"It snoozed, and runs again {from_now(snapshot, row.due_at)}."
            remedy = "That uses no retry. Wake runs it now."
            found[row.id] = _timed(snapshot, Code.SNOOZED, sentence, remedy, row.due_at)
        elif kind == Kind.SLEEP:
            sentence = f'It sleeps at "{name}", and wakes {from_now(snapshot, row.due_at)}.'
            remedy = "Wake ends the sleep now."
            found[row.id] = _timed(snapshot, Code.SLEEPING, sentence, remedy, row.due_at)
        elif record and record.batch_id:
            found[row.id] = _children(snapshot, name, record.batch_id, counts[record.batch_id])
        else:
            found[row.id] = _signal(snapshot, name, record.until if record else None)
    return found


def from_now(snapshot: Snapshot, at: float) -> str:
    return f"in {humanise(at - snapshot.now)}" if at > snapshot.now + 0.5 else "any moment now"


def _timed(
    snapshot: Snapshot, code: Code, sentence: str, remedy: str, at: float | None
) -> Diagnosis:
    is_stuck = at is not None and at < snapshot.now and not snapshot.alive
    remedy = str(enqueued.no_server(snapshot)) if is_stuck else remedy
    return Diagnosis(code, sentence, remedy, (), is_stuck, optional_datetime(at))


def _signal(snapshot: Snapshot, name: str, until: float | None) -> Diagnosis:
    limit = "with no timeout" if until is None else f"and times out {from_now(snapshot, until)}"
    sentence = f'Waits for the signal "{name}", {limit}.'
    remedy = "It goes on once your app or an operator sends that signal."
    return _timed(snapshot, Code.AWAITING_SIGNAL, sentence, remedy, until)


def _children(
    snapshot: Snapshot, name: str, batch_id: int, counts: Mapping[State, int]
) -> Diagnosis:
    others = [f"{counts[s]:,} {s}" for s in _NOT_DONE if counts[s]]
    done = f"{counts[State.SUCCEEDED]:,} of {sum(counts.values()):,} done"
    sentence = f'Waits for the children of "{name}": {", ".join([done, *others])}.'
    related = [links.batch(batch_id)]
    for state in _NOT_DONE:
        related += links.counted(counts[state], Listing(state), batch=batch_id)
    is_doomed = bool(counts[State.FAILED] or counts[State.DELETED])
    if not snapshot.alive:
        remedy = str(enqueued.no_server(snapshot))
    elif not any(counts[state] for state in UNFINISHED):
        remedy = "All have ended, so it runs again any moment now."
    elif is_doomed:
        remedy = "Unless the failed or deleted ones are requeued, it fails once all have ended."
    else:
        remedy = "It goes on once all have ended."
    is_problem = is_doomed or not snapshot.alive
    return Diagnosis(Code.AWAITING_CHILDREN, sentence, remedy, tuple(related), is_problem)
