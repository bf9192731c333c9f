"""The outcomes and reports of failed writes, which are tried again apart from new ones.

Each try that fails halves the next one, and each that works doubles it. That finds the runs that
cannot be stored, and stores the others.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, takewhile

from stoker.server.recording.writes import Write
from stoker.values.runs import Run, RunReport

#: A run that has failed by itself waits this long for its next try.
RETRY_AFTER = 0.25


@dataclass(slots=True)
class _Entry:
    ended: bool = False
    report: RunReport | None = None
    retry_at: float = 0.0
    refused_at: float = math.inf


class FailedWrites:
    """A run stays here until it is stored, also while it is being tried."""

    def __init__(self, most_bytes_per_write: int) -> None:
        self.size = 0
        self._most_bytes = most_bytes_per_write
        self._entries: dict[Run, _Entry] = {}
        self._most_runs = 0

    def __bool__(self) -> bool:
        return bool(self._entries)

    @property
    def due_at(self) -> float:
        return next(iter(self._entries.values())).retry_at if self._entries else math.inf

    def ended(self) -> list[Run]:
        return [run for run, entry in self._entries.items() if entry.ended]

    def add(self, write: Write) -> None:
        """Take over a new write that has failed. Its runs come before those that failed alone."""
        new = {run: _Entry() for run in write.members()}
        self._entries = new | self._entries
        self._most_runs = max(self._most_runs, len(new))
        self.absorb(write)

    def absorb(self, write: Write) -> None:
        """Take out of a write whatever belongs to a run that is here, to keep each run's order."""
        for run in write.reports.keys() & self._entries.keys():
            entry = self._entries[run]
            entry.report = write.reports.pop(run).after(entry.report)
        for run in self._entries.keys() & write.runs:
            self._entries[run].ended = True
        write.runs = [run for run in write.runs if run not in self._entries]
        self._measure()

    def next_write(self, now: float) -> Write:
        write, room = Write(), self._most_bytes
        due = takewhile(lambda item: item[1].retry_at <= now, self._entries.items())
        for run, entry in islice(due, self._most_runs):
            if entry.ended:
                write.runs.append(run)
            if entry.report:
                write.reports[run] = entry.report
            if (room := room - _size(run, entry)) <= 0:
                break
        return write

    def refused_for(self, run: Run, now: float) -> float:
        return now - self._entries[run].refused_at

    def stored(self, runs: list[Run]) -> None:
        for run in runs:
            del self._entries[run]
        self._measure()
        self._most_runs = max(self._most_runs, 2 * len(runs)) if self._entries else 0

    def failed(self, runs: list[Run], now: float, *, refused: bool) -> None:
        self._most_runs = max(len(runs) // 2, 1)
        if len(runs) == 1:
            entry = self._entries[runs[0]]
            entry.refused_at = min(entry.refused_at, now) if refused else math.inf
            self.postpone(runs, now)

    def postpone(self, runs: Iterable[Run], now: float) -> None:
        for run in runs:
            entry = self._entries[run] = self._entries.pop(run)
            entry.retry_at = now + RETRY_AFTER

    def _measure(self) -> None:
        self.size = sum(_size(run, entry) for run, entry in self._entries.items())


def _size(run: Run, entry: _Entry) -> int:
    return (run.size() if entry.ended else 0) + (entry.report.size() if entry.report else 0)
