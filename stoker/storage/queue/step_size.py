"""Keeping a transaction short, and its data small, when its rows are large."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import accumulate
from operator import add
from typing import Any

from sqlalchemy import Executable, Select, func, select

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.schema.queue import jobs
from stoker.storage.transaction import Transaction, sql

#: It is several times the size of the largest job.
BYTES_PER_STEP = 8_000_000
_BYTES_PER_STATEMENT = 4_000_000
_ROWS_PER_STATEMENT = 20_000
_LARGE_COLUMNS = ("args", "result", "checkpoint", "error_message", "error_traceback")


def parts(sizes: Sequence[int]) -> Iterator[slice]:
    """Split rows of these sizes into parts that are small enough for one statement."""
    start = 0
    while start < len(sizes):
        ends = list(accumulate(sizes[start : start + _ROWS_PER_STATEMENT]))
        count = max(bisect_right(ends, _BYTES_PER_STATEMENT), 1)
        yield slice(start, start + count)
        start += count


def rows_that_fit(tx: Transaction, query: Executable, /, **parameters: Any) -> list[Any]:
    """The query's first rows, up to one step's bytes. Its last column gives each row's size."""
    found, size = [], 0
    # SQLite reads a value to learn its size, so the rows that do not fit must not be fetched.
    with tx.execute(query, **parameters) as rows:
        for row in rows:
            found.append(row)
            if (size := size + (row[-1] or 0)) >= BYTES_PER_STEP:
                break
    return found


def jobs_that_fit(tx: Transaction, ids: Iterable[int]) -> list[int]:
    """The first of these jobs, up to one step's bytes."""
    if not (ids := list(ids)):
        return []
    return ids[
        : len(rows_that_fit(tx, _job_sizes(tx.dialect), **tx.dialect.bind_rows({"id": ids})))
    ]


def jobs_to_update(tx: Transaction, ids: Sequence[int]) -> list[int]:
    """The first of these jobs, as many as one step may update.

    SQLite writes a whole row again for any change. PostgreSQL leaves large values where they are.
    """
    return jobs_that_fit(tx, ids) if tx.dialect.single_writer else list(ids)


@per_dialect
def _job_sizes(dialect: Dialect) -> Select[Any]:
    given, columns = dialect.rows({"id": jobs.c.id.type})
    sizes = (func.coalesce(dialect.byte_length(each), sql("0")) for each in jobs.c[_LARGE_COLUMNS])
    size = select(reduce(add, sizes)).where(jobs.c.id == columns["id"]).correlate(given)
    return select(size.scalar_subquery()).select_from(given)
