"""Running the statement of a single enqueue without a cursor, which would cost a tenth of it."""

from collections.abc import Generator
from functools import cached_property
from typing import Any

from psycopg import Cursor, errors, generators
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult

from stoker.storage.dialects.postgres.pipeline import PipelinedConnection, size_of


class DirectConnection(PipelinedConnection):
    """Like the driver, it prepares a statement when that is run for the second time."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._dump = Transformer().dump_sequence
        #: By text, the name of each statement that has run. It is empty until that is prepared.
        self._names: dict[str, bytes] = {}

    @cached_property
    def kept_cursor(self) -> Cursor[Any]:
        """A cursor that is used again costs half as much as a new one."""
        return self.cursor()

    def first_value(self, text: str, parameters: dict[str, Any]) -> bytes | None:
        """Run a statement. Its parameters must always come in the same order."""
        if self.queued or self.prepare_threshold is None or text not in self._names:
            self._names.setdefault(text, b"")
            result: Any = self.kept_cursor.execute(text, parameters, prepare=False).pgresult
        else:
            name = self._names[text] or self._prepare(text, parameters)
            values = self._dump([*parameters.values()], [PyFormat.TEXT] * len(parameters))
            self.uploaded += size_of(parameters)
            self.pgconn.send_query_prepared(name, values)
            result = self._result()
        return result.get_value(0, 0) if result.ntuples else None

    def _prepare(self, text: str, parameters: dict[str, Any]) -> bytes:
        name = b"stoker_%d" % list(self._names).index(text)
        numbered = text % {each: f"${n}" for n, each in enumerate(parameters, 1)}
        self.pgconn.send_prepare(name, numbered.encode())
        self._result()
        self._names[text] = name
        return name

    def _result(self) -> PGresult:
        results: list[PGresult] = self.wait(generators.execute(self.pgconn))
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                raise errors.error_from_result(result)
        return results[0]

    def _deallocate(self, name: bytes | None) -> Generator[Any, Any, None]:
        # After a rollback the driver drops every prepared statement, and so these too.
        if name is None:
            self._names.clear()
        return super()._deallocate(name)
