"""Storing outcomes, reports and logs, many to a write. They wait here while the database is down.

One write is under way at a time. It normally carries all that has arrived. When it fails, its
outcomes and its logs are tried again separately, taking turns with new writes.
"""

import gc
import math
from collections.abc import Callable, Iterable
from functools import partial
from traceback import StackSummary

from stoker.server.db_thread import DatabaseThread, Inbox
from stoker.server.recording import writes
from stoker.server.recording.backlog import Backlog
from stoker.server.recording.failed_logs import FailedLogs
from stoker.server.recording.failed_writes import RETRY_AFTER, FailedWrites
from stoker.server.recording.log_buffer import LogBuffer
from stoker.server.recording.writes import Recorded, Retried, Write
from stoker.storage.database import Database
from stoker.storage.dialects.base import Contention
from stoker.storage.retries import log_recovered, log_retry, note_failure
from stoker.values.runs import LogLine, Outcome, Run, RunReport
from stoker.values.servers import STORE_RESULTS
from stoker.values.times import Clock
from stoker.worker import tracebacks

#: A write has this many bytes of outcomes and reports, and as many of logs. Sending copies them.
_BYTES_PER_WRITE = 2 * 2**20
#: The server stops claiming while this many bytes of outcomes wait, or the logs of this many runs
#: that have ended. The second keeps a flood of quick jobs from losing their few lines.
_BEHIND_BYTES = 4 * 2**20
_BEHIND_LOGS = 1_000
#: With this many bytes of outcomes and reports waiting, workers must wait to send more.
_MOST_BYTES = 20 * 2**20
#: Logs and progress wait this long for more, unless their run ends sooner.
_REPORT_INTERVAL = 0.2
#: Each write costs as much as dozens of jobs. So in a stream of outcomes, the next write waits
#: this long for every run in the last one, up to a limit. A freed concurrency slot never waits.
_DELAY_PER_RUN = 0.0005
_LONGEST_DELAY = 0.025
#: A write that has taken this long stops the claiming.
_SLOW_AFTER = 1.0
#: While `STORE_RESULTS` fails, the pages say that the server claims nothing. With these it goes on.
_SOME_RESULTS, _LOGS = "store some results", "store logs"


class Recorder:
    def __init__(
        self,
        database: Database,
        inbox: Inbox,
        clock: Clock,
        on_recorded: Callable[[Recorded], None],
    ) -> None:
        self._database = database
        self._thread = DatabaseThread(STORE_RESULTS, inbox)
        self._clock = clock
        self._on_recorded = on_recorded
        self._backlog = Backlog()
        self._failed = FailedWrites(_BYTES_PER_WRITE)
        self._logs = LogBuffer()
        self._failed_logs = FailedLogs(self._logs, _BYTES_PER_WRITE)
        self._reports_due_at = math.inf
        self._outcomes_due_at = 0.0
        #: The runs of the new write that is under way.
        self._writing: list[Run] = []
        self._sent_at = self._paused_until = 0.0
        #: Whether a write has failed since an outcome was last stored.
        self._stalled = False
        self._waiting_for_room: list[Callable[[], None]] = []
        self._turns = [self._send_new, self._send_failed, self._send_failed_logs]

    @property
    def done(self) -> bool:
        """Whether all is stored. Logs that keep failing are not waited for."""
        logs = self._logs.size and not self._failed_logs.stuck
        return not (self._backlog.size or self._failed or self._thread.busy or logs)

    @property
    def keeping_up(self) -> bool:
        slow = self._thread.busy and self._clock() - self._sent_at > _SLOW_AFTER
        logs_behind = self._logs.left_behind > _BEHIND_LOGS and not self._failed_logs
        behind = logs_behind or self._backlog.size > _BEHIND_BYTES
        return not (slow or behind or self._stalled or self.full)

    @property
    def full(self) -> bool:
        return self._backlog.size + self._failed.size > _MOST_BYTES

    @property
    def next_send_at(self) -> float:
        if self._thread.busy:
            return math.inf
        due_at = min(self._new_due_at, self._failed.due_at, self._failed_logs.due_at)
        return max(due_at, self._paused_until)

    def held(self) -> list[Run]:
        """The ended runs that are not stored yet."""
        return [*self._backlog.runs, *self._writing, *self._failed.ended()]

    def call_when_not_full(self, callback: Callable[[], None]) -> None:
        self._waiting_for_room.append(callback)

    def add(self, runs: Iterable[Run]) -> None:
        """Take over runs that have ended, or that go back to the queue unstarted."""
        self._backlog.add(runs)

    def add_log(self, run: Run, line: LogLine) -> None:
        self._logs.add(run, line)
        if self._reports_due_at == math.inf:
            self._send_within(_REPORT_INTERVAL)

    def set_progress(self, run: Run, done: float, total: float | None) -> None:
        self._backlog.report(run, RunReport(run.job_id, run.number, progress=(done, total)))
        self._send_within(_REPORT_INTERVAL)

    def set_step(self, run: Run, name: str | None) -> None:
        run.step = name
        self._backlog.report(run, RunReport(run.job_id, run.number, step=name or ""))
        self._send_within(0)

    def set_blocked_on(self, run: Run, text: str) -> None:
        self._backlog.report(run, RunReport(run.job_id, run.number, blocked_on=text))
        self._send_within(0)

    def set_checkpoint(self, run: Run, text: str, on_stored: Callable[[], None]) -> None:
        report = RunReport(run.job_id, run.number, checkpoint=text, on_stored=on_stored)
        self._backlog.report(run, report)
        self._send_within(0)

    def set_stack(self, run: Run, stack: StackSummary) -> None:
        text = tracebacks.format_frames(stack)
        self._backlog.report(run, RunReport(run.job_id, run.number, stack=text))
        self._send_within(0)

    def send_if_due(self, now: float) -> None:
        if now >= self.next_send_at:
            self._sent_at = now
            if self._failed or self._failed_logs:
                # An error keeps its statement's copy of the data alive in a reference cycle.
                # On Python 3.14 only a full collection is sure to free it, but that is slow.
                is_large = self._failed.size + self._logs.size > _BYTES_PER_WRITE / 4
                gc.collect(2 if is_large else 1)
            for turn, send in enumerate(self._turns):
                if send(now):
                    self._turns.append(self._turns.pop(turn))
                    return

    @property
    def _new_due_at(self) -> float:
        backlog = self._backlog
        many_logs = self._logs.size >= _BYTES_PER_WRITE and not self._failed_logs
        if many_logs or backlog.frees_slot or backlog.size >= _BYTES_PER_WRITE:
            return 0
        return min(self._reports_due_at, self._outcomes_due_at if backlog.runs else math.inf)

    def _send_within(self, seconds: float) -> None:
        self._reports_due_at = min(self._reports_due_at, self._clock() + seconds)

    def _send_new(self, now: float) -> bool:
        if now < self._new_due_at:
            return False
        # Other jobs' progress would make the write of an outcome slower.
        all_reports = now >= self._reports_due_at or self._backlog.size >= _BYTES_PER_WRITE
        write = self._backlog.take(_BYTES_PER_WRITE, all_reports=all_reports)
        if self._failed:
            self._failed.absorb(write)
        if not self._failed_logs:
            write.logs = self._logs.take(_BYTES_PER_WRITE, first=write.runs)
        reports_left = self._backlog.reports and all_reports
        if self._backlog.runs or reports_left or (self._logs.size and not self._failed_logs):
            self._reports_due_at = now
        elif not self._backlog.reports:
            self._reports_due_at = math.inf
        if not (write.runs or write.reports or write.logs):
            return False
        self._writing = write.runs
        self._outcomes_due_at = now + min((len(write.runs) - 1) * _DELAY_PER_RUN, _LONGEST_DELAY)
        work = partial(writes.store, self._database, write)
        self._thread.start(work, partial(self._stored, write), partial(self._new_failed, write))
        return True

    def _stored(self, write: Write, _result: None = None) -> None:
        self._writing = []
        if self._stalled and any(run.outcome != Outcome.UNSTARTED for run in write.runs):
            self._stalled = False
        if not self._failed:
            self._stalled = False
            log_recovered(_SOME_RESULTS)
        if not self._stalled:
            log_recovered(STORE_RESULTS)
        if self._logs.size:
            # Lines that still wait keep their run in memory, and its outcome may be large.
            for run in write.runs:
                run.result = run.error = None
        for report in write.reports.values():
            if report.on_stored:
                report.on_stored()
        while self._waiting_for_room and not self.full:
            self._waiting_for_room.pop()()
        self._on_recorded(Recorded.of(write.runs))

    def _new_failed(self, write: Write, _error: Exception) -> None:
        """The error is not logged yet. The next tries show whether results or logs caused it."""
        self._writing = []
        if write.runs or write.reports:
            self._stalled = True
            self._failed.add(write)
        if write.logs:
            self._failed_logs.add(write.logs)
        self._turns = [self._send_failed, self._send_failed_logs, self._send_new]

    def _send_failed(self, now: float) -> bool:
        if now < self._failed.due_at:
            return False
        write = self._failed.next_write(now)
        refused_for = self._failed.refused_for(write.members()[0], now)
        work = partial(writes.retry, self._database, write, refused_for)
        self._thread.start(work, partial(self._retried, write), self._unreachable)
        return True

    def _retried(self, write: Write, result: Retried) -> None:
        now, members = self._clock(), write.members()
        if result.error:
            refused = self._database.is_refusal(result.error)
            self._stalled |= not refused
            log_retry(STORE_RESULTS if self._stalled else _SOME_RESULTS, result.error)
            self._failed.failed(members, now, refused=refused)
            # When every write fails, this keeps the tries from taking a whole core.
            self._paused_until = now + (0.01 if self._stalled else 0)
            return
        if self._stalled:
            self._failed_logs.try_again_now()
        self._failed.stored([run for run in members if run not in result.locked])
        self._failed.postpone(result.locked, now)
        if result.locked:
            self._stalled = False
            note_failure(_SOME_RESULTS, Contention("Another transaction has locked a running job."))
        self._stored(write.without(result.locked))

    def _unreachable(self, error: Exception) -> None:
        log_retry(STORE_RESULTS, error)
        self._stalled = True
        self._paused_until = self._clock() + RETRY_AFTER

    def _send_failed_logs(self, now: float) -> bool:
        if now < self._failed_logs.due_at:
            return False
        write = Write(logs=self._failed_logs.next_write())
        work = partial(writes.store, self._database, write, first_try=False)
        self._thread.start(work, self._logs_stored, partial(self._logs_failed, write))
        return True

    def _logs_stored(self, _result: None) -> None:
        log_recovered(_LOGS)
        self._failed_logs.stored()
        self._send_within(0)

    def _logs_failed(self, write: Write, error: Exception) -> None:
        log_retry(_LOGS, error)
        now, refused = self._clock(), self._database.is_refusal(error)
        self._failed_logs.failed(write.logs, now, now - self._sent_at, refused=refused)
