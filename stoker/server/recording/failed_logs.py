"""After a failed write, logs are written by themselves until that works again.

Each try that fails halves the next one. A single line that the database refuses is dropped.
"""

import math

from stoker.server.recording.failed_writes import RETRY_AFTER
from stoker.server.recording.log_buffer import LogBuffer, Logs, size_of

#: Outcomes wait during a try, so the pause after one is many times as long, up to a limit.
_PAUSE_FACTOR = 10
_LONGEST_PAUSE = 15.0


class FailedLogs:
    def __init__(self, buffer: LogBuffer, most_bytes_per_write: int) -> None:
        self.due_at = math.inf
        #: Whether the last try showed that no line can be stored now.
        self.stuck = False
        self._buffer = buffer
        self._most_bytes = self._next_bytes = most_bytes_per_write
        self._took_all = False

    def __bool__(self) -> bool:
        return self.due_at != math.inf

    def add(self, logs: Logs) -> None:
        self._buffer.put_back(logs)
        self.due_at, self._next_bytes = 0, self._most_bytes

    def try_again_now(self) -> None:
        if self:
            self.due_at, self.stuck = 0, False

    def next_write(self) -> Logs:
        logs = self._buffer.take(self._next_bytes)
        self._took_all = not self._buffer.size
        return logs

    def stored(self) -> None:
        self.stuck = False
        self._next_bytes *= 2
        if self._took_all or self._next_bytes > self._most_bytes:
            self.due_at = math.inf

    def failed(self, logs: Logs, now: float, took: float, *, refused: bool) -> None:
        self._next_bytes = max(size_of(logs) // 2, 1)
        self.stuck = not refused
        if refused and sum(map(len, logs.values())) == 1:
            ((run, (line,)),) = logs.items()
            self.stuck = line.is_dropped
            logs = {} if line.is_dropped else {run: [line.dropped()]}
        self._buffer.put_back(logs)
        if self.stuck:
            self.due_at = now + min(RETRY_AFTER + took * _PAUSE_FACTOR, _LONGEST_PAUSE)
