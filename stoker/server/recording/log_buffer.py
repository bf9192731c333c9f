"""The log lines that wait to be stored. When there are too many, the longest logs lose lines."""

from collections.abc import Iterable
from itertools import chain

from stoker.values.runs import MAX_LOG_LINES, LogLine, Outcome, Run

_MOST_BYTES = 32 * 2**20
#: The memory that a line takes besides its text.
_BYTES_PER_LINE = 200

Logs = dict[Run, list[LogLine]]


class LogBuffer:
    def __init__(self) -> None:
        self.size = 0
        #: How many ended runs had lines that did not fit in the last write.
        self.left_behind = 0
        self._logs: Logs = {}

    def add(self, run: Run, line: LogLine) -> None:
        self.size += _size(line)
        if lines := self._logs.get(run):
            lines.append(line)
            if len(lines) > MAX_LOG_LINES:
                self.size -= _size(lines.pop(0))
        else:
            self._logs[run] = [line]
        if self.size > _MOST_BYTES:
            self._drop_lines()

    def take(self, most_bytes: int, first: Iterable[Run] = ()) -> Logs:
        """Remove one line or more, up to this many bytes. These runs' lines come first."""
        if self.size <= most_bytes:
            taken, self._logs, self.size = self._logs, {}, 0
        else:
            taken = self._take_part(most_bytes, first)
        self.left_behind = sum(run.outcome != Outcome.UNSTARTED for run in self._logs)
        return taken

    def put_back(self, logs: Logs) -> None:
        """Return lines that were taken, to the front."""
        merged = {run: lines + self._logs.pop(run, []) for run, lines in logs.items()}
        self._logs = merged | self._logs
        self.size += size_of(logs)
        if self.size > _MOST_BYTES:
            self._drop_lines()

    def _take_part(self, most_bytes: int, first: Iterable[Run]) -> Logs:
        taken: Logs = {}
        before = self.size
        for run in chain(first, list(self._logs)):
            lines = self._logs.get(run, [])
            for count, line in enumerate(lines):
                if self.size < before and before - self.size + _size(line) > most_bytes:
                    if count:
                        taken[run], self._logs[run] = lines[:count], lines[count:]
                    return taken
                self.size -= _size(line)
            if lines:
                taken[run] = self._logs.pop(run)
        return taken

    def _drop_lines(self) -> None:
        """Free a quarter of the space, keeping the same number of latest lines for every run."""
        target = _MOST_BYTES * 3 // 4
        keep = max(map(len, self._logs.values()))
        while self.size > target and keep > 1:
            keep = keep * 3 // 4
            for lines in self._logs.values():
                self.size -= sum(map(_size, lines[:-keep]))
                del lines[:-keep]
        for lines in self._logs.values():
            if self.size <= target:
                return
            placeholder = lines[0].dropped()
            self.size += _size(placeholder) - _size(lines[0])
            lines[0] = placeholder
        # No line has been stored for a very long time, so even the counts have to go.
        for run in list(self._logs):
            if self.size <= target:
                return
            self.size -= sum(map(_size, self._logs.pop(run)))


def size_of(logs: Logs) -> int:
    return sum(map(_size, chain.from_iterable(logs.values())))


def _size(line: LogLine) -> int:
    return _BYTES_PER_LINE + len(line.logger) + line.message.__sizeof__()
