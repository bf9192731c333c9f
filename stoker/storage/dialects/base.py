"""What a database must provide beyond standard SQL."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from typing import Any, TypeVar, TypeVarTuple

from sqlalchemy import ColumnElement, Connection, Engine, Executable, FromClause, Select, Table
from sqlalchemy.types import TypeEngine

from stoker.errors import StorageError

#: How long a write waits for a lock before it gives up.
LOCK_TIMEOUT = 30

Built = TypeVar("Built")
Shape = TypeVarTuple("Shape")


class Contention(StorageError):
    """Another transaction was in the way. Trying again is safe."""


class Dialect(ABC):
    engine: Engine
    #: Its connections plan a statement once, so no plan on them may depend on a table's size.
    fixed_plan_engine: Engine
    #: The database as a user would name it, without a password.
    location: str
    #: The base class of the driver's exceptions.
    driver_error: type[Exception]
    #: The current time in SQL. Statements that use it also get the parameters of `clock`.
    now: ColumnElement[float]
    #: A call that wakes idle servers once the transaction commits, if they need one.
    wake_call: ColumnElement[Any] | None = None
    #: Whether triggers append to `count_changes` rather than update `counts`.
    defers_counts = False
    #: Whether a write transaction keeps all others waiting.
    single_writer = False
    #: Whether a statement outside any transaction has the settings that it needs.
    keeps_settings = True
    #: Whether comparing row values seeks in an index by all of them, the primary key included.
    seeks_by_id = True
    #: SQL that joins, as `found`, the one job that `{query}` (FROM onwards) gives for each row.
    lookup: str

    def __init__(self) -> None:
        self.statements: dict[object, Any] = {}

    @abstractmethod
    def open(self, *, create: bool) -> bool:
        """Make ready to connect, and say whether there is anything to connect to."""

    @abstractmethod
    def write_lock(self) -> AbstractContextManager[object]:
        """Held from before a write begins until it has committed."""

    @abstractmethod
    def begin(self, driver: Any, *, write: bool) -> float:
        """Begin a transaction on the driver's connection, and give the time."""

    @abstractmethod
    def insert_directly(self, statement: Executable, parameters: dict[str, Any]) -> int | None:
        """Commit a one-row insert on the driver's connection, which is thrice as fast.

        It gives the new id, or None if the row was a duplicate.
        """

    @abstractmethod
    def upsert(self, table: Table) -> Any:
        """An insert that has the `on_conflict_*` methods."""

    @abstractmethod
    def rows(
        self, types: Mapping[str, TypeEngine[Any]]
    ) -> tuple[FromClause, dict[str, ColumnElement[Any]]]:
        """A table with these columns, whose rows come in the parameters of `bind_rows`."""

    @abstractmethod
    def bind_rows(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, Any]: ...

    @abstractmethod
    def among(self, column: ColumnElement[Any], values: Sequence[Any]) -> ColumnElement[bool]:
        """Like IN, for any number of values in a single parameter."""

    @abstractmethod
    def among_selected(self, column: ColumnElement[Any], query: Select[Any]) -> ColumnElement[bool]:
        """Like IN, but the query drives the look-up, and is never turned into a join."""

    @abstractmethod
    def leading(self, column: ColumnElement[Any], value: ColumnElement[Any]) -> ColumnElement[bool]:
        """Equality that stays in an ORDER BY, so only an index on this column gives the order."""

    @abstractmethod
    def like(self, column: ColumnElement[Any], pattern: str) -> ColumnElement[bool]:
        """LIKE in either case of ASCII letters, with ! as the escape."""

    @abstractmethod
    def has_in_order(self, column: ColumnElement[Any], runs: Sequence[str]) -> ColumnElement[bool]:
        """Whether the text has each run of [character classes], with anything between them."""

    @abstractmethod
    def reserve_ids(self, connection: Connection, table: Table, count: int) -> list[int]: ...

    @abstractmethod
    def admit(self, connection: Connection, prepare: Callable[[Connection | None], str]) -> None:
        """Check that a caller's connection is to this database, and make it fit to enqueue on.

        `prepare` readies the schema, on our own connection or on the given one, and gives its id.
        """

    @abstractmethod
    def begin_for_caller(self, connection: Connection) -> bool:
        """Begin a transaction if the connection would commit each statement alone, and say so."""

    @abstractmethod
    def changes(self) -> Iterator[bool]:
        """Yield True whenever there may be new work, and False now and then while there is none."""

    @abstractmethod
    def is_contention(self, error: BaseException) -> bool: ...

    def advice(self, error: BaseException) -> str:
        """Sentences to follow the driver's message."""
        return ""

    def finding_our_tables(self, connection: Connection) -> AbstractContextManager[object]:
        """Meanwhile, plain names in a caller's transaction mean this database's own tables."""
        return nullcontext()

    def clock(self) -> dict[str, float]:
        return {}

    def should_wake(self) -> bool:
        return False

    def lock(self, connection: Connection, name: str, *, wait: bool) -> bool:
        """Take a named lock until the transaction ends. One writer at a time needs none."""
        return True

    def limit_lock_wait(self, connection: Connection, seconds: float) -> None:  # noqa: B027
        """For the rest of the transaction, raise `Contention` rather than wait longer for a row."""

    def end_stalled_claims(self, connection: Connection, seconds: float) -> None:  # noqa: B027
        """Roll back any claim that has waited this long for its server to read the reply."""

    def close(self) -> None:
        self.engine.dispose()
        self.fixed_plan_engine.dispose()

    def holding_off_forks(self) -> AbstractContextManager[object]:
        """Held, outside any other lock of ours, while a connection is in use."""
        return nullcontext()

    def before_fork(self) -> None:  # noqa: B027
        """Give up what must not be shared with a child process."""

    def after_fork(self) -> None:
        self.engine.dispose(close=False)
        self.fixed_plan_engine.dispose(close=False)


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
    """A statement as the driver takes it, with the parameters that it gives values itself."""
    result = statement.compile(dialect.engine)
    return str(result), {name: value for name, value in result.params.items() if value is not None}
