"""Scanning a list of jobs in the order of an index, one bounded chunk at a time."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal

from sqlalchemy import ColumnElement, Integer, Select, Table, bindparam, func, or_, select, tuple_

from stoker.storage.dialects.base import Dialect
from stoker.storage.queries.parts import is_current, part_of
from stoker.storage.queries.text_match import TextFilter, may_match
from stoker.storage.schema.causes import part_jobs
from stoker.storage.schema.queue import HAS_CAUSE, RETRYING, jobs
from stoker.storage.transaction import Transaction, has_state_unindexed, in_state, sql
from stoker.values.states import FINISHED, State
from stoker.values.steps import Kind

#: A position in a list: the values that the list is ordered by, with the job's id last.
Key = tuple[Any, ...]
Order = Literal["asc", "desc"]
#: The rows that one statement reads. "after" is all that follow a key. It can be split into "ties",
#: which differ from the key only by id, and "beyond", the rest. "start" is the whole list.
_Range = Literal["ties", "beyond", "after", "start"]


class Index(Enum):
    """An index's name, the columns that divide it into parts, and those that order each part."""

    ID = ("primary key", "", "id")
    GIVEN = ("primary key", "id", "id")
    STATE = ("listed", "", "listed_at id")
    RETRYING = ("retrying", "", "listed_at id")
    CAUSES = ("causes", "task cause", "listed_at id")
    PARTS = ("part_jobs_listed", "part", "listed_at id")
    LANES = ("lanes", "queue task handling", "rank due_at id")
    BATCH = ("batch", "batch_id state", "id")

    def __init__(self, _name: str, divided_by: str, order: str) -> None:
        self.divided_by = tuple(divided_by.split())
        self.order = tuple(order.split())

    @property
    def table(self) -> Table:
        return part_jobs if self is Index.PARTS else jobs


@dataclass(frozen=True, slots=True)
class AccessPath:
    """The index that a search reads, and which parts of it."""

    index: Index
    state: State | None = None
    #: The parts of a divided index that are merged into the list.
    parts: Sequence[Sequence[Any]] = ()
    #: The direction that was asked for. By default it is the one that suits the state.
    order: Order | None = None

    @property
    def descending(self) -> bool:
        if self.order:
            return self.order == "desc"
        return self.state is None or self.state in FINISHED


@dataclass(frozen=True, slots=True)
class Filter:
    """Which jobs pass. Text filters let extra jobs through, so the caller checks those again."""

    #: The allowed values of each column.
    among: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    #: The keys of the parts that a job must be in one of, and of those that it must not be in.
    parts: Sequence[str] = ()
    except_parts: Sequence[str] = ()
    states: Sequence[State] = ()
    #: Whether a Scheduled job passes only if it is a retry.
    retries_only: bool = False
    #: Kinds or names of waits, of which a job must be in one.
    waits: Sequence[str] = ()
    since: float | None = None
    until: float | None = None
    text_filters: Sequence[TextFilter] = ()


class IndexScan:
    """Runs one search's statements, and reuses them from chunk to chunk."""

    def __init__(self, dialect: Dialect, path: AccessPath, wanted: Filter) -> None:
        self.path = path
        self._dialect = dialect
        self._conditions = _conditions(dialect, wanted)
        self._statements: dict[object, Any] = {}
        names = path.index.divided_by
        columns = {name: [part[n] for part in path.parts] for n, name in enumerate(names)}
        self._parts = dialect.bind_rows(columns) if names else {}

    @property
    def is_selective(self) -> bool:
        """Whether the scan may have to read many rows to find one match."""
        return bool(self._conditions)

    def keys(self, tx: Transaction, after: Key | None, last: Key | None, limit: int) -> list[Key]:
        """The keys of the first matches that follow `after`, up to and including `last`."""
        found: list[Key] = []
        ends_in_ties = after is not None and last is not None and after[:-1] == last[:-1]
        for span in self._ranges(after):
            bounded = last is not None and (span != "ties" or ends_in_ties)
            statement = self._statement(span, bounded, probing=False)
            given = _named("after", after) | _named("last", last) | self._parts
            found += map(tuple, tx.execute(statement, count=limit - len(found), **given).all())
            if len(found) == limit or ends_in_ties:
                break
        return found

    def chunk_end(self, tx: Transaction, after: Key | None, length: int) -> Key | None:
        """A key at least `length` rows on, read from the index alone. None if the end is near."""
        for span in self._ranges(after):
            statement = self._statement(span, False, probing=True)
            given = _named("after", after) | self._parts
            if row := tx.execute(statement, count=1, skipped=length - 1, **given).first():
                return tuple(row)
        return None

    def _ranges(self, after: Key | None) -> tuple[_Range, ...]:
        if after is None:
            return ("start",)
        # SQLite ignores the id when it seeks by a row value. Thousands of jobs from one bulk
        # enqueue differ only by id, and it would read them all again for each page.
        splits = len(after) > 1 and not self._dialect.seeks_by_id
        return ("ties", "beyond") if splits else ("after",)

    def _statement(self, span: _Range, bounded: bool, *, probing: bool) -> Any:
        conditions = [] if probing else self._conditions
        built = self._statements if conditions else self._dialect.statements
        path = self.path
        shape = (IndexScan, path.index, path.state, path.descending, span, bounded, probing)
        if shape not in built:
            if conditions and path.index is Index.PARTS:
                job = select(jobs.c.id).where(jobs.c.id == part_jobs.c.id, *conditions)
                conditions = [job.correlate(part_jobs).scalar_subquery().is_not(None)]
            bounds = _bounds(path, span, bounded)
            built[shape] = _select(self._dialect, path, [*bounds, *conditions], probing)
        return built[shape]


def newest_with_meta(tx: Transaction, among: int, count: int) -> list[int]:
    """The ids of the last `count` jobs that may have meta, among so many of the newest."""
    newest = select(jobs.c.id, jobs.c.options).order_by(jobs.c.id.desc()).limit(among).subquery()
    query = select(newest.c.id).where(newest.c.options.contains('"meta"'))
    return list(tx.execute(query.limit(count)).scalars())


def _select(
    dialect: Dialect, path: AccessPath, conditions: list[ColumnElement[bool]], probing: bool
) -> Select[Any]:
    def ordered(*columns: ColumnElement[Any]) -> list[ColumnElement[Any]]:
        return [column.desc() if path.descending else column for column in columns]

    index, count = path.index, bindparam("count", type_=Integer)
    table = index.table
    key = [table.c[name] for name in index.order]
    query = select(*key).where(*_in_index(path), *conditions).limit(count)
    if probing:
        query = query.offset(bindparam("skipped", type_=Integer))
    if not index.divided_by:
        return query.order_by(*ordered(*key))

    parts, given = dialect.rows({name: table.c[name].type for name in index.divided_by})
    if index is Index.GIVEN:
        # With thousands of ids, PostgreSQL would answer a join by comparing each with every job.
        chosen = dialect.among_selected(jobs.c.id, select(given["id"]).correlate(None))
        return query.where(chosen).order_by(*ordered(*key))
    if index is Index.BATCH:
        # PostgreSQL would otherwise walk the whole table in the order of its ids.
        query = query.where(dialect.leading(jobs.c.batch_id, given.pop("batch_id")))
        query = query.order_by(*ordered(jobs.c.batch_id))
    query = query.where(*(table.c[name] == value for name, value in given.items()))
    in_part = query.with_only_columns(table.c.id).order_by(*ordered(*key)).correlate(parts)
    found = table.alias("found")
    merged = [found.c[name] for name in index.order]
    joined = parts.join(found, dialect.among_selected(found.c.id, in_part))
    return select(*merged).select_from(joined).order_by(*ordered(*merged)).limit(count)


def _in_index(path: AccessPath) -> list[ColumnElement[bool]]:
    if path.index is Index.RETRYING:
        return [sql(RETRYING)]
    if path.state is None:
        return []
    if path.index is Index.PARTS:
        return [part_jobs.c.state == sql(f"'{State(path.state)}'"), is_current()]
    if path.index is Index.CAUSES:
        return [sql(f"{HAS_CAUSE} AND state = '{State(path.state)}'")]
    return [in_state(path.state)]


def _bounds(path: AccessPath, span: _Range, bounded: bool) -> list[ColumnElement[bool]]:
    past, within = (operator.lt, operator.ge) if path.descending else (operator.gt, operator.le)
    key: list[Any] = [path.index.table.c[name] for name in path.index.order]
    after, last = (
        [bindparam(f"{name}_{n}", type_=column.type) for n, column in enumerate(key)]
        for name in ("after", "last")
    )
    bounds: list[ColumnElement[bool]] = []
    if span == "ties":
        bounds += map(operator.eq, key[:-1], after)
        key, after, last = key[-1:], after[-1:], last[-1:]
    if span == "beyond":
        bounds.append(past(tuple_(*key[:-1]), tuple_(*after[:-1])))
    elif span != "start":
        bounds.append(past(tuple_(*key), tuple_(*after)))
    if bounded:
        bounds.append(within(tuple_(*key), tuple_(*last)))
    return bounds


def _named(name: str, key: Key | None) -> dict[str, Any]:
    return {f"{name}_{n}": value for n, value in enumerate(key or ())}


def _waits_for(dialect: Dialect, typed: str) -> ColumnElement[bool]:
    word = Kind.FAN_OUT if typed.lower() == "children" else typed.lower()
    # A whole key, such as signal:approval, will do too.
    keys = (typed, *(kind.key(typed) for kind in Kind))
    named = func.lower(jobs.c.waits_for).in_(list(map(func.lower, keys)))
    return named | dialect.like(jobs.c.waits_for, f"{word}:%") if word in set(Kind) else named


def _conditions(dialect: Dialect, wanted: Filter) -> list[ColumnElement[bool]]:
    """Columns are wrapped in expressions, so that the planner cannot choose another index."""
    conditions = []
    for name, values in wanted.among.items():
        column = jobs.c[name]
        unindexed = column + sql("0") if name.endswith("_id") else column.concat(sql("''"))
        conditions.append(dialect.among(unindexed, values))
    if wanted.parts:
        conditions.append(dialect.among(part_of(jobs.c.id), wanted.parts))
    if wanted.except_parts:
        conditions.append(part_of(jobs.c.id).not_in(wanted.except_parts))
    if wanted.states:
        conditions.append(or_(*map(has_state_unindexed, wanted.states)))
    if wanted.retries_only:
        conditions.append(sql("(state || '' <> 'scheduled' OR cause || '' IS NOT NULL)"))
    if wanted.waits:
        conditions.append(or_(*(_waits_for(dialect, typed) for typed in wanted.waits)))
    if wanted.since is not None:
        conditions.append(jobs.c.listed_at + sql("0") >= wanted.since)
    if wanted.until is not None:
        conditions.append(jobs.c.listed_at + sql("0") < wanted.until)
    return conditions + [may_match(dialect, each) for each in wanted.text_filters]
