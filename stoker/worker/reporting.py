"""How a worker's jobs send their progress, logs and outcomes to the supervisor."""

import gc
import logging
import os
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from stoker.redaction.known_secrets import KnownSecrets
from stoker.runtime import logs
from stoker.runtime.context import CurrentJob
from stoker.runtime.registry import App
from stoker.values.runs import MAX_LOG_LINES, SECRETS_LEVEL
from stoker.values.stored_json import SECRET, to_text
from stoker.values.text import MAX_NAME_LENGTH, trim
from stoker.worker import protocol
from stoker.worker.execution import AppRuntime
from stoker.worker.pipe import SupervisorPipe
from stoker.worker.protocol import Message

if TYPE_CHECKING:
    import psutil

MAX_LOG_LINE_LENGTH = 4_000
_PROGRESS_INTERVAL = 0.1
#: Past this wait the job goes on, and its supervisor stores the checkpoint when it can.
_CHECKPOINT_WAIT = 2.0
_GARBAGE_ALLOWED = 32 * 2**20


class WorkerRuntime(AppRuntime):
    def __init__(self, app: App, pipe: SupervisorPipe) -> None:
        super().__init__(app)
        self.pipe = pipe
        self._stored: dict[int, threading.Event] = {}
        self._unsent_progress: dict[int, tuple[float, float | None]] = {}
        self._progress_sent_at = 0.0
        self._process: psutil.Process | None = None
        self._collect_above = 0

    def report(self, job: CurrentJob, message: Message) -> None:
        # An interrupt in the middle of a write would leave half a message in the pipe.
        job.shields += 1
        try:
            self.pipe.send(message)
        finally:
            job.end_shield()

    def relay(self, job: CurrentJob, report: bytes) -> bool:
        self.report(job, protocol.Report(report))
        return not self.pipe.forked

    def hide_logged(self, job: CurrentJob, secrets: KnownSecrets) -> None:
        text = "\0".join(job.logged.copy()) if job.logged else ""
        if shown := {text[start:end] for start, end in secrets.spans(text)}:
            listed = to_text({SECRET: sorted(shown)})
            self.report(job, protocol.Log(job.ticket, time.monotonic(), SECRETS_LEVEL, "", listed))

    def finish(self, outcome: protocol.RunEnded) -> None:
        if self._unsent_progress and (last := self._unsent_progress.pop(outcome.ticket, None)):
            self.pipe.send(protocol.Progress(outcome.ticket, *last))
        self.pipe.send(outcome)
        if type(outcome) is protocol.Failed and not outcome.interrupted:
            self._collect_garbage()

    def progress(self, job: CurrentJob, done: float, total: float | None) -> None:
        self._unsent_progress[job.ticket] = (done, total)
        if time.monotonic() - self._progress_sent_at > _PROGRESS_INTERVAL:
            with job.shield():
                self.flush_progress()

    def flush_progress(self) -> None:
        """Send what fits in the pipe. Only the latest progress counts, so none is waited for."""
        self._progress_sent_at = time.monotonic()
        if self._unsent_progress:
            self.pipe.send_while_room(self._take_progress())

    def _take_progress(self) -> Iterator[Message]:
        for ticket in list(self._unsent_progress):
            if last := self._unsent_progress.pop(ticket, None):
                yield protocol.Progress(ticket, *last)

    def checkpoint(self, job: CurrentJob, text: str) -> None:
        stored = self._stored[job.ticket] = threading.Event()
        try:
            self.report(job, protocol.Checkpoint(job.ticket, text))
            stored.wait(_CHECKPOINT_WAIT if self._may_wait() else 0)
        finally:
            self._stored.pop(job.ticket, None)

    def checkpoint_stored(self, ticket: int) -> None:
        if stored := self._stored.get(ticket):
            stored.set()

    def exit_if_forked(self, job: CurrentJob, error: BaseException) -> None:
        if not self.pipe.forked:
            return
        if isinstance(error, SystemExit) and isinstance(error.code, int | None):
            os._exit(error.code or 0)
        try:
            sys.stderr.write(job.hide_secrets("".join(traceback.format_exception(error))))
        finally:
            os._exit(1)

    def _may_wait(self) -> bool:
        return not (self.pipe.forked or self.app.producer.holds_write_lock())

    def _collect_garbage(self) -> None:
        """Free the locals of a failed job, which its exception often keeps alive in a cycle.

        Python collects cycles by the number of objects, so a few huge ones could stay for long.
        """
        import psutil

        process = self._process = self._process or psutil.Process()
        if process.memory_info().rss > self._collect_above:
            gc.collect()
            self._collect_above = process.memory_info().rss + _GARBAGE_ALLOWED


class JobLog:
    """Sends what a job logs to its supervisor."""

    def __init__(self, runtime: WorkerRuntime) -> None:
        self._runtime = runtime
        self._message = logs.RedactingFormatter(runtime.app.settings).message

    def send_record(self, job: CurrentJob, record: logging.LogRecord) -> None:
        try:
            line = self._message(record, job)
        except Exception as error:
            # The arguments are left out, since only the finished message shows which are secret.
            line = f"Cannot format the line from {record.filename}:{record.lineno}: "
            line += job.hide_secrets(f"{type(error).__name__}: {error}")
        self.send(job, record.levelname, record.name, line)

    def send(self, job: CurrentJob, level: str, logger: str | None, line: str) -> None:
        """The caller has hidden the secrets in the line."""
        if len(line) > MAX_LOG_LINE_LENGTH or not line.isprintable():
            line = trim(line, MAX_LOG_LINE_LENGTH)
        if job.logged is None:
            job.logged = deque(maxlen=MAX_LOG_LINES)
        job.logged.append(line)
        level, logger = _trimmed_names(level, logger)
        fields = job.ticket, time.monotonic(), level, logger, line
        # A named tuple's own constructor takes three times as long.
        self._runtime.report(job, tuple.__new__(protocol.Log, fields))


@lru_cache(maxsize=256)
def _trimmed_names(level: object, logger: object) -> tuple[str, str]:
    return trim(str(level), MAX_NAME_LENGTH), trim(str(logger), MAX_NAME_LENGTH)
