"""The outcomes and reports that wait for their first write, and how much memory they take."""

from collections import deque
from collections.abc import Iterable

from stoker.server.recording.writes import Write
from stoker.values.runs import Run, RunReport


class Backlog:
    def __init__(self) -> None:
        self.size = 0
        #: Whether an outcome that frees a concurrency slot has come since the last write.
        self.frees_slot = False
        self.runs: deque[Run] = deque()
        self.reports: dict[Run, RunReport] = {}

    def add(self, runs: Iterable[Run]) -> None:
        for run in runs:
            self.size += run.size()
            self.frees_slot |= run.holds_slot
            self.runs.append(run)

    def report(self, run: Run, report: RunReport) -> None:
        if earlier := self.reports.get(run):
            self.size -= earlier.size()
        self.reports[run] = report.after(earlier)
        self.size += report.size()

    def take(self, most_bytes: int, *, all_reports: bool) -> Write:
        """Remove about this many bytes. A run's report never comes later than its outcome."""
        self.frees_slot = False
        if self.size <= most_bytes and (all_reports or not self.reports):
            write = Write(list(self.runs), self.reports)
            self.runs, self.reports, self.size = deque(), {}, 0
            return write
        write, before = Write(), self.size
        # Reports get half of the write, so that neither they nor the outcomes can be starved.
        for run in list(self.reports) if all_reports else []:
            if before - self.size >= most_bytes // 2:
                break
            self._move_report(run, write)
        while self.runs and before - self.size < most_bytes:
            write.runs.append(run := self.runs.popleft())
            self.size -= run.size()
            if run in self.reports:
                self._move_report(run, write)
        return write

    def _move_report(self, run: Run, write: Write) -> None:
        report = write.reports[run] = self.reports.pop(run)
        self.size -= report.size()
