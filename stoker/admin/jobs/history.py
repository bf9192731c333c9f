"""A job's history and its runs.

Falling due, starting and succeeding are not stored as events. They are worked out from the times on
the job's row, and from the copy of those times that each stored event keeps.
"""

from dataclasses import replace

from stoker.admin.jobs.run_times import silent_since
from stoker.admin.snapshot import Snapshot
from stoker.admin.views.jobs import HistoryEntry, RunInfo
from stoker.redaction.job_redactor import JobRedactor
from stoker.storage.queries import job_rows
from stoker.storage.queries.job_rows import Event, JobRow
from stoker.values.states import State
from stoker.values.text import plural
from stoker.values.times import humanise, to_datetime

_FIRST_EVENTS = 10
_LATEST_EVENTS = 90
_HAS_STARTED = (State.PROCESSING, State.SUCCEEDED)
#: The ways in which a run can end without its server.
_TAKEN_AWAY = ("lost", "requeued", "deleted")


def history(
    snapshot: Snapshot, row: JobRow, redactor: JobRedactor, has_parents: bool
) -> tuple[list[HistoryEntry], list[RunInfo]]:
    tx = snapshot.tx
    latest = job_rows.history(tx, row.id, _FIRST_EVENTS + _LATEST_EVENTS + 1, latest=True)
    first: list[Event] = []
    if len(latest) > _FIRST_EVENTS + _LATEST_EVENTS:
        first = job_rows.history(tx, row.id, _FIRST_EVENTS, latest=False)
        latest = latest[-_LATEST_EVENTS:]
        # A note (an event with no state) belongs to a run that ends in the gap, so it goes there.
        while len(first) > 1 and first[-1].state is None:
            first.pop()
    events = first + latest
    snapshot.load_servers({event.server_id for event in events})

    builder = _HistoryBuilder(snapshot, redactor)
    due_at = next((event for event in events if event.kind != "superseded"), row).due_at
    # The row has only the queue to which the job was last moved.
    queue = None if first or any(event.kind == "edited" for event in events) else row.queue
    builder.begin(row, queue, due_at, has_parents)
    for event in events:
        if first and event is latest[0]:
            builder.omit(*job_rows.events_between(tx, row.id, first[-1].id, event.id))
        builder.add(event)
    builder.add_implied(State(row.state), row)
    return builder.end(row.id, [event for event in events if event.kind == "superseded"])


class _HistoryBuilder:
    def __init__(self, snapshot: Snapshot, redactor: JobRedactor) -> None:
        self._snapshot = snapshot
        self._redactor = redactor
        self._entries: list[HistoryEntry] = []
        self._runs: list[RunInfo] = []
        self._ordinal = 0
        self._state: State | None = None
        self._is_asleep = False

    def begin(self, row: JobRow, queue: str | None, due_at: float, has_parents: bool) -> None:
        state, message = State.ENQUEUED, f"Enqueued on {queue}." if queue else "Enqueued."
        if has_parents:
            state, message = State.AWAITING, "Created, to run after its parents."
        elif due_at > row.created_at + 1e-5:
            state = State.SCHEDULED
            message = f"Scheduled to run {humanise(due_at - row.created_at)} later."
        self._enter(HistoryEntry(state, to_datetime(row.created_at), "created", message))

    def omit(self, events: int, runs: int) -> None:
        message = f"Not shown: {plural(events, 'event')}, with {plural(runs, 'run')}."
        self._entries.append(HistoryEntry(None, self._entries[-1].at, "omitted", message))
        self._ordinal += runs
        self._state = None

    def add(self, event: Event) -> None:
        if event.kind != "superseded":
            # Any other event with no `from_state` is a request about a Processing job.
            self.add_implied(State(event.from_state or State.PROCESSING), event)
            entry = self._entry(event)
            if self._state == State.PROCESSING and event.state and event.kind in _TAKEN_AWAY:
                self._enter_after_silence(entry, event)
            else:
                self._enter(entry)

    def add_implied(self, state: State, seen: Event | JobRow) -> None:
        """Add the steps that have no event, up to the state in which the job was seen."""
        if self._state == State.SCHEDULED and state in (State.ENQUEUED, *_HAS_STARTED):
            message = "Woke up." if self._is_asleep else "Fell due."
            self._enter(HistoryEntry(State.ENQUEUED, to_datetime(seen.due_at), "due", message))
        if state in _HAS_STARTED and self._state not in _HAS_STARTED and seen.started_at:
            self._start(seen, seen.started_at)
        if state == State.SUCCEEDED and self._state == State.PROCESSING and seen.finished_at:
            run = self._runs[-1]
            message = f"Succeeded in {humanise(seen.finished_at - run.started_at.timestamp())}."
            at = to_datetime(seen.finished_at)
            self._enter(HistoryEntry(state, at, "succeeded", message, None, run.server, run.number))

    def end(self, job_id: int, superseded: list[Event]) -> tuple[list[HistoryEntry], list[RunInfo]]:
        if self._state == State.PROCESSING and (server := self._runs[-1].server):
            self._stop_counting(silent_since(self._snapshot, server.id, self._snapshot.now))
        for note in map(self._entry, superseded):
            earlier = [n for n, entry in enumerate(self._entries) if entry.at <= note.at]
            self._entries.insert(max(earlier, default=0) + 1, note)
        dropped = {event.run for event in superseded}
        numbers = [run.number for run in self._runs]
        lines = job_rows.log_lengths(self._snapshot.tx, job_id, numbers) if numbers else {}
        return self._entries, [
            replace(run, superseded=run.number in dropped, log_lines=lines.get(run.number, 0))
            for run in self._runs
        ]

    def _start(self, seen: Event | JobRow, at: float) -> None:
        self._ordinal += 1
        # A rescued or interrupted job keeps its due time, but has not been waiting since then.
        ended = self._runs[-1].finished_at if self._runs else None
        since = max(seen.due_at, ended.timestamp() if ended else 0)
        server = self._snapshot.server_ref(seen.server_id)
        record = self._snapshot.server(seen.server_id)
        release = record.release if record else None
        message = f"Run {self._ordinal} started{f' on {server.name}' if server else ''}"
        message += f", with release {release}." if release else "."
        entry = HistoryEntry(
            State.PROCESSING, to_datetime(at), "started", message, server=server, run=seen.run
        )
        self._enter(entry)
        self._runs.append(
            RunInfo(
                number=seen.run,
                ordinal=self._ordinal,
                server=server,
                started_at=to_datetime(at),
                finished_at=None,
                waited=max(at - since, 0),
                duration=max(self._snapshot.now - at, 0),
                outcome="running",
                message="",
                error=None,
                superseded=False,
                log_lines=0,
                release=release,
            )
        )

    def _enter_after_silence(self, entry: HistoryEntry, event: Event) -> None:
        """End the latest run, and say when its server went silent, if it did."""
        since = event.silent_since or silent_since(self._snapshot, event.server_id, event.at)
        if since:
            ran = since - self._runs[-1].started_at.timestamp()
            into = f"{humanise(ran)} into the run" if ran > 0 else "as the run began"
            earlier = humanise(max(event.at - since + min(ran, 0), 0))
            message = f"{entry.message} Its server went silent {earlier} earlier, {into}."
            entry = replace(entry, message=message)
        self._enter(entry)
        self._stop_counting(since)

    def _stop_counting(self, since: float | None) -> None:
        if since:
            run = self._runs[-1]
            # The last heartbeat may be older than the claim, which was a sign of life too.
            at = max(to_datetime(since), run.started_at)
            duration = (at - run.started_at).total_seconds()
            self._runs[-1] = replace(run, silent_since=at, duration=duration)

    def _enter(self, entry: HistoryEntry) -> None:
        """Add the entry. If it leaves Processing, it also ends the latest run."""
        self._entries.append(entry)
        if entry.state in (None, self._state):
            return
        if self._state == State.PROCESSING:
            run = self._runs[-1]
            self._runs[-1] = replace(
                run,
                finished_at=entry.at,
                duration=max((entry.at - run.started_at).total_seconds(), 0),
                outcome=entry.kind,
                message=entry.message,
                error=entry.error,
                step=entry.step,
            )
        self._state, self._is_asleep = entry.state, entry.kind == "waiting"

    def _entry(self, event: Event) -> HistoryEntry:
        of_a_run = event.from_state in (State.PROCESSING, None)
        return HistoryEntry(
            state=State(event.state) if event.state else None,
            at=to_datetime(event.at),
            kind=event.kind,
            message=self._redactor.text(event.message),
            actor=event.actor,
            step=event.step and self._redactor.text(event.step),
            server=self._snapshot.server_ref(event.server_id) if of_a_run else None,
            run=event.run if of_a_run else None,
            error=self._redactor.error(
                event.error_type, event.error_message, event.error_traceback
            ),
        )
