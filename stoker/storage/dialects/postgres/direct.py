"""Running the statement of a single enqueue without a cursor, which would cost a tenth of it."""

import re
from collections.abc import Generator
from functools import cached_property
from typing import Any, NamedTuple

from psycopg import Cursor, errors, generators
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult

from stoker.storage.dialects.postgres.pipeline import PipelinedConnection, size_of


class _Prepared(NamedTuple):
    name: bytes
    parameters: list[str]


class DirectConnection(PipelinedConnection):
    """Like the driver, it prepares a statement when that is run for the second time."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._dump = Transformer().dump_sequence
        #: By text, each statement that has run. It is None until that is prepared.
        self._seen: dict[str, _Prepared | None] = {}

    @cached_property
    def kept_cursor(self) -> Cursor[Any]:
        """A cursor that is used again costs half as much as a new one."""
        return self.cursor()

    def first_value(self, text: str, parameters: dict[str, Any]) -> bytes | None:
        if self.queued or self.prepare_threshold is None or text not in self._seen:
            self._seen.setdefault(text, None)
            result: Any = self.kept_cursor.execute(text, parameters, prepare=False).pgresult
        else:
            name, order = self._seen[text] or self._prepare(text)
            values = self._dump([parameters[each] for each in order], [PyFormat.TEXT] * len(order))
            self.uploaded += size_of(parameters)
            self.pgconn.send_query_prepared(name, values)
            result = self._result()
        return result.get_value(0, 0) if result.ntuples else None

    def _prepare(self, text: str) -> _Prepared:
        name = b"stoker_%d" % list(self._seen).index(text)
        order = sorted(set(re.findall(r"%\((\w+)\)s", text)))
        numbered = text % {each: f"${n}" for n, each in enumerate(order, 1)}
        self.pgconn.send_prepare(name, numbered.encode())
        self._result()
        prepared = self._seen[text] = _Prepared(name, order)
        return prepared

    def _result(self) -> PGresult:
        results: list[PGresult] = self.wait(generators.execute(self.pgconn))
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                raise errors.error_from_result(result)
        return results[0]

    def _deallocate(self, name: bytes | None) -> Generator[Any, Any, None]:
        # After a rollback the driver drops every prepared statement, and so these too.
        if name is None:
            self._seen.clear()
        return super()._deallocate(name)
