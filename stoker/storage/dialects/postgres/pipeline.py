"""A connection that queues statements, and sends them together in one round trip."""

from collections.abc import Callable, Generator
from contextlib import nullcontext
from typing import Any, Self

import psycopg
from psycopg import generators

from stoker.storage.dialects.base import Reply


class PipelinedConnection(psycopg.Connection[Any]):
    """The queue is sent with the next statement that runs, so all of them keep their order."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.cursor_factory = _Cursor
        #: While this is set, cursors add their statements to the queue and return no result.
        self.deferring = False
        self.queued: list[tuple[str, Any, Reply]] = []
        #: About how many bytes of parameters it has sent since it was lent.
        self.uploaded = 0

    def request(self, text: str, parameters: Any = None) -> Reply:
        reply = Reply(self.flush)
        self.queued.append((text, parameters, reply))
        return reply

    def flush(self, last: Callable[[], object] | None = None) -> None:
        """Send the queue, followed by the statement that `last` executes."""
        queued, self.queued = self.queued, []
        self._pipeline = _Pipeline(self) if len(queued) + bool(last) > 1 else None
        with self.pipeline() if self._pipeline else nullcontext():
            cursors = [self._send(text, parameters) for text, parameters, _ in queued]
            if last:
                last()
        for cursor, (_, _, reply) in zip(cursors, queued, strict=True):
            reply.set(cursor.fetchall() if cursor.rownumber is not None else [], cursor.rowcount)

    def rollback(self) -> None:
        self.queued = []
        super().rollback()

    def _send(self, text: str, parameters: Any) -> psycopg.Cursor[Any]:
        self.uploaded += size_of(parameters)
        return psycopg.Cursor(self).execute(text, parameters)


class _Pipeline(psycopg.Pipeline):
    """It sends everything in one write, and nothing after the Sync.

    The server times an idle transaction only while Sync is the last message that it has read. The
    driver's own way would let a frozen process keep its locks for ever.
    """

    def _communicate_gen(self) -> Generator[Any, Any, None]:
        yield from ()

    def _exit_gen(self) -> Generator[Any, Any, None]:
        self._enqueue_sync()
        while self.command_queue:
            self.command_queue.popleft()()
        yield from generators.send(self.pgconn)
        yield from self._fetch_gen(flush=False)


class _Cursor(psycopg.Cursor[Any]):
    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        connection: Any = self.connection
        execute = super().execute
        if connection.deferring:
            connection.request(query, params)
            return self
        connection.uploaded += size_of(params)
        if not connection.queued:
            execute(query, params, **options)
        elif params or ";" not in query:
            connection.flush(lambda: execute(query, params, **options))
        else:
            # A pipeline cannot carry a text of several statements.
            connection.flush()
            execute(query, params, **options)
        return self

    def executemany(self, *arguments: Any, **options: Any) -> None:
        connection: Any = self.connection
        connection.flush()
        super().executemany(*arguments, **options)


def size_of(parameters: Any) -> int:
    values = parameters.values() if isinstance(parameters, dict) else parameters or ()
    return sum([len(value) for value in values if type(value) is str])
