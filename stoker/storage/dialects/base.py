"""What a database must provide beyond standard SQL."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, TypeVarTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    Engine,
    Executable,
    FromClause,
    Select,
    Table,
    func,
    literal_column,
)
from sqlalchemy.types import TypeEngine

from stoker.errors import StorageError
from stoker.storage.dialects.waiting_files import WaitingFiles
from stoker.values.runs import Lane

#: Seconds for which a write waits for a lock before it gives up.
LOCK_TIMEOUT = 30

Built = TypeVar("Built")
Shape = TypeVarTuple("Shape")
#: Readies the schema, and returns the database's id and a query's row. A connection may stand in.
Identify = Callable[[Executable, Connection | None], tuple[str, Any]]


class Contention(StorageError):
    """Another transaction was in the way. Trying again is safe."""


class Disconnected(StorageError):
    """The connection was lost or read-only, and nothing was committed. Trying again is safe."""


@dataclass(slots=True)
class PoolLimits:
    """How a process uses connections to a database server."""

    size: int = 4
    #: Seconds for which a call waits for a connection.
    patience: float = LOCK_TIMEOUT
    #: Seconds after which a connection is closed, so that other processes get a turn. With any
    #: such limit, none is kept between calls while the database is full.
    lifetime: float = math.inf


class Reply:
    """What a statement returns. Reading it waits for the statement, if that is still queued."""

    __slots__ = ("_result", "_wait")

    def __init__(self, wait: Callable[[], None] = lambda: None) -> None:
        self._wait = wait
        self._result: tuple[list[tuple[Any, ...]], int] | None = None

    def set(self, rows: list[tuple[Any, ...]], count: int) -> "Reply":
        self._result = rows, count
        return self

    def rows(self) -> list[tuple[Any, ...]]:
        return self._received()[0]

    def count(self) -> int:
        """How many rows a write changed."""
        return self._received()[1]

    def _received(self) -> tuple[list[tuple[Any, ...]], int]:
        if self._result is None:
            self._wait()
        assert self._result is not None, "Its transaction has failed."
        return self._result


class Dialect(ABC):
    engine: Engine
    #: The database as a user would name it, without a password.
    location: str
    #: The base class of the driver's exceptions.
    driver_error: type[Exception]
    #: The current time in SQL. Statements that use it also get the parameters of `clock`.
    now: ColumnElement[float]
    #: The seconds that a statement has run so far, if it runs outside this process.
    elapsed: ColumnElement[float] = literal_column("0", Double)
    #: SQL with which a job's insert wakes idle servers at its commit. None if they need no call.
    wake_call: ColumnElement[Any] | None = None
    #: SQL for whether a job must wait for the end of the transaction that asks.
    waits_for_commit: ColumnElement[Any]
    #: Whether triggers append to `count_changes` rather than update `counts`.
    defers_counts = False
    #: Whether one write transaction keeps all other writers waiting.
    single_writer = False
    #: Where servers show that they are alive while they wait for the single writer.
    waiting_files: WaitingFiles | None = None
    #: Whether a connection keeps its settings between transactions. Behind a pooler it does not.
    keeps_settings = True
    #: Whether `(a, id) > (x, y)` seeks in an index by `id` too, and not by `a` alone.
    seeks_by_id = True
    #: Whether old versions of rows stay in the indexes until a vacuum removes them.
    keeps_dead_rows = False
    #: A join that looks up jobs, as `found`, for each row. `{query}` starts at its FROM.
    lookup: str

    def __init__(self) -> None:
        self.statements: dict[object, Any] = {}

    @abstractmethod
    def begin(self, driver: Any, *, write: bool) -> Callable[[], float]:
        """Begin a transaction on the driver's connection. Return a way to read its time."""

    @abstractmethod
    def insert_directly(self, statement: Executable, parameters: dict[str, Any]) -> int | None:
        """Commit a one-row insert on the driver's connection, which is three times as fast.

        Return the new id, or None if the row was a duplicate.
        """

    @abstractmethod
    def write_directly(self, statement: Executable, parameters: dict[str, Any]) -> list[Any]:
        """The same for any one statement, which wakes no server. Return its rows."""

    def may_wait_for_itself(self, error: BaseException | None) -> bool:
        """Whether a write has given up on a lock that this very process may be holding."""
        return False

    @abstractmethod
    def upsert(self, table: Table) -> Any:
        """Return an insert that has the `on_conflict_*` methods."""

    @abstractmethod
    def rows(
        self, types: Mapping[str, TypeEngine[Any]]
    ) -> tuple[FromClause, dict[str, ColumnElement[Any]]]:
        """Return a table with these columns, whose rows are the parameters from `bind_rows`."""

    @abstractmethod
    def bind_rows(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, Any]: ...

    @abstractmethod
    def among(self, column: ColumnElement[Any], values: Sequence[Any]) -> ColumnElement[bool]:
        """Like IN, for any number of values in a single parameter."""

    @abstractmethod
    def among_selected(self, column: ColumnElement[Any], query: Select[Any]) -> ColumnElement[bool]:
        """Like IN, but the query runs first, and the planner never turns it into a join."""

    @abstractmethod
    def leading(self, column: ColumnElement[Any], value: ColumnElement[Any]) -> ColumnElement[bool]:
        """Like =, but the planner keeps the column in an ORDER BY, and so must use its index."""

    @abstractmethod
    def like(self, column: ColumnElement[Any], pattern: str) -> ColumnElement[bool]:
        """LIKE that ignores the case of ASCII letters, with ! as the escape character."""

    @abstractmethod
    def has_in_order(self, column: ColumnElement[Any], parts: Sequence[str]) -> ColumnElement[bool]:
        """Whether the text has these patterns of [character classes], with anything between."""

    @abstractmethod
    def reserve_ids(self, connection: Connection, table: Table, count: int) -> list[int]: ...

    @abstractmethod
    def other_database(self, connection: Connection, identify: Identify) -> str | None:
        """Name the database of a caller's connection, unless it is this one."""

    @abstractmethod
    def begin_for_caller(self, connection: Connection) -> bool:
        """Begin a transaction if the connection autocommits, and return whether it does."""

    @abstractmethod
    def joining(self, connection: Connection, *, write: bool) -> AbstractContextManager[float]:
        """Within it, a caller's transaction finds Stoker's tables. It gives the time."""

    @abstractmethod
    def changes(self) -> Iterator[bool | Lane]:
        """Yield its lane, or True, whenever there may be new work, and False now and then."""

    @abstractmethod
    def is_contention(self, error: BaseException) -> bool: ...

    @abstractmethod
    def build_index(self, connection: Connection, name: str, table: str, definition: str) -> None:
        """Build an index on a live table, unless it is already there."""

    def request(self, driver: Any, text: str, parameters: dict[str, Any]) -> Reply:
        """Run a statement on one of Stoker's own connections, or queue it until it is needed."""
        cursor = driver.execute(text, parameters)
        return Reply().set(cursor.fetchall(), cursor.rowcount)

    def send(self, connection: Connection, statement: Executable, values: dict[str, Any]) -> None:
        """Run a write whose result is not needed, or queue it to go with the next statement."""
        connection.execute(statement, values)

    def finish(self, driver: Any, *, commit: bool) -> None:  # noqa: B027
        """Send what is still queued, along with the commit if there is to be one."""

    def byte_length(self, column: ColumnElement[Any]) -> ColumnElement[int]:
        return func.octet_length(column)

    def change_schema(self, connection: Connection, table: str, change: Callable[[], Any]) -> None:
        """Make the change, or raise `Contention` rather than keep others queueing for the table."""
        change()

    @abstractmethod
    def connect(self, *, fixed_plans: bool) -> AbstractContextManager[Connection]:
        """Lend a connection, and roll it back after an error.

        With `fixed_plans` it plans each statement once, so no plan may depend on a table's size.
        """

    def reserve_connection(self) -> None:  # noqa: B027
        """From now on, this thread never waits behind others for a connection."""

    def is_disconnect(self, error: BaseException) -> bool:
        """Whether an open connection was lost."""
        return False

    def is_read_only(self, error: BaseException) -> bool:
        """Whether a write was refused by a server that is not, or no longer, the primary."""
        return False

    def open(self, *, create: bool) -> bool:
        """Get ready to connect, and return whether the database exists."""
        return True

    def write_lock(self) -> AbstractContextManager[object]:
        """Return the lock that is held from before a write begins until it has committed."""
        return nullcontext()

    def advice(self, error: BaseException) -> str:
        """Return sentences to add to the driver's message."""
        return ""

    def locks_out(self, connection: Connection) -> bool:
        """Whether a caller's connection is in a transaction for which our own writes could wait."""
        return False

    def reads_beside_writer(self) -> bool:
        """Whether our own connections can read now, without first waiting for a writer."""
        return True

    def insert_for_caller(self, connection: Connection, insert: Any, values: Any) -> int | None:
        """Insert one row without `joining`, and return its id. None says that it cannot."""
        return None

    def clock(self) -> dict[str, float]:
        return {}

    def wake_servers(self, connection: Connection) -> None:  # noqa: B027
        """Have idle servers look for work once this transaction has committed."""

    def lock(self, connection: Connection, name: str, *, wait: bool) -> bool:
        """Take a named lock until the transaction ends. A single writer needs no such lock."""
        return True

    def limit_lock_wait(self, connection: Connection, seconds: float) -> None:  # noqa: B027
        """For the rest of the transaction, raise `Contention` rather than wait longer for a row."""

    def limit_waits(self, driver: Any, lock: float, statement: float | None) -> None:  # noqa: B027
        """Queue timeouts for the rest of the transaction. A single writer waits for nobody."""

    def end_stalled_claims(self, connection: Connection, seconds: float) -> None:  # noqa: B027
        """Roll back any claim that has waited this long for its server to read the reply."""

    def close(self) -> None:
        self.engine.dispose()

    def delaying_forks(self) -> AbstractContextManager[object]:
        """Within it, a fork waits. Enter it before taking any other lock or a connection."""
        return nullcontext()

    def before_fork(self) -> None:  # noqa: B027
        """Close what must not be shared with a child process."""

    def after_fork(self) -> None:
        self.engine.dispose(close=False)


def per_dialect(build: Callable[[Dialect, *Shape], Built]) -> Callable[[Dialect, *Shape], Built]:
    """Build a statement once for each database and shape: building costs more than running."""

    @wraps(build)
    def cached(dialect: Dialect, /, *shape: *Shape) -> Built:
        built: Built
        try:
            built = dialect.statements[build, shape]
        except KeyError:
            built = dialect.statements[build, shape] = build(dialect, *shape)
        return built

    return cached


@per_dialect
def compiled(dialect: Dialect, statement: Any) -> tuple[str, dict[str, Any]]:
    """Return a statement's SQL for the driver, and the parameters whose values are fixed."""
    result = statement.compile(dialect.engine)
    return str(result), {name: value for name, value in result.params.items() if value is not None}
