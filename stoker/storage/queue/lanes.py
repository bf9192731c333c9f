"""Reading the first jobs of lanes. Each function is one statement, for any number of lanes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Double, Executable, Select, select, text

from stoker.storage.dialects.base import Dialect, Reply, per_dialect
from stoker.storage.schema.queue import ENQUEUED, HAS_FAIR_KEY, KEYED, RESERVER, jobs
from stoker.storage.transaction import Transaction, sql
from stoker.values.runs import Lane

FIRST_RANK, LAST_RANK = -(2**31), 2**31 - 1
ORDER = (jobs.c.rank, jobs.c.due_at, jobs.c.id)


class EnqueuedJob(NamedTuple):
    """These sort in the order in which jobs are claimed."""

    rank: int
    due_at: float
    id: int
    limit_key: str | None = None
    fair_key: str | None = None
    key_version: int | None = None


class Range(NamedTuple):
    """A lane's jobs from one position to the end of `last_rank`.

    On PostgreSQL, a range keeps a scan away from dead index entries. SQLite has none of those, and
    always reads a lane from its start.
    """

    rank: int = FIRST_RANK
    due_at: float = 0.0
    id: int = 0
    last_rank: int = LAST_RANK


class Head(NamedTuple):
    lane: Lane
    job: EnqueuedJob
    #: False if the lane is paused, or the server that asked is quiet or dead.
    is_open: bool


class Timing(NamedTuple):
    """The database's time, and the seconds that it has spent on the transaction so far."""

    now: float = 0.0
    seconds: float = 0.0


#: It waits for the statement's reply, so that several statements can share a round trip.
Found = Callable[[], dict[Lane, list[EnqueuedJob]]]

IN_LANE = f"{ENQUEUED} AND queue = given.queue AND task = given.task AND handling = given.handling"
IS_OPEN = f"""
    NOT EXISTS (SELECT 1 FROM stoker_pauses WHERE kind = 'queue' AND name = {{lane}}.queue)
    AND NOT EXISTS (
        SELECT 1 FROM stoker_pauses
        WHERE kind = 'task' AND name = {{lane}}.task AND actor <> '{RESERVER}'
    )
    AND EXISTS (
        SELECT 1 FROM stoker_servers
        WHERE id = :server AND ended_at IS NULL AND command IS NULL
    )
"""
_COLUMNS = (*Lane._fields, *EnqueuedJob._fields)
_FOUND = ", ".join(f"found.{name}" for name in _COLUMNS)
_IN_RANGE = "(rank, due_at, id) >= (given.rank, given.due_at, given.id) AND rank <= given.last_rank"
# Without the `|| ''`, SQLite seeks by the queue alone, and so reads every job in it.
_IN_A_LATER_LANE = "(queue, task, handling) >= (job.queue || '', job.task || '', job.handling + 1)"
_KEYED_IN_LANE = IN_LANE.replace(ENQUEUED, KEYED)
_RANGES = (*Lane._fields, *Range._fields)
_KEYS = (*Lane._fields, "limit_key")
_FAIR_KEYS = (*Lane._fields, "rank", "due_at", "id", "fair_key")
_TIMING = select(
    sql("date_part('epoch', clock_timestamp())").cast(Double),
    sql("date_part('epoch', clock_timestamp() - transaction_timestamp())").cast(Double),
)


def heads(tx: Transaction) -> dict[Lane, EnqueuedJob]:
    """Every lane that has a job, with its first job."""
    return {head.lane: head.job for head in all_heads(tx, 0)()}


def all_heads(tx: Transaction, server_id: int) -> Callable[[], list[Head]]:
    return _as_heads(tx.request(_all_heads(tx.dialect), server=server_id))


def heads_of(
    tx: Transaction, server_id: int, ranges: Sequence[tuple[Lane, Range]]
) -> Callable[[], list[Head]]:
    """The first job of each range that has one."""
    given = bind_ranges(tx, ranges)
    return _as_heads(tx.request(_fronts(tx.dialect, True), server=server_id, count=1, **given))


def timing(tx: Transaction) -> Callable[[], Timing]:
    """It shows whether dead index entries make a read slow. On SQLite, which has none, it is 0."""
    if not tx.dialect.keeps_dead_rows:
        return Timing
    reply = tx.request(_TIMING)
    return lambda: Timing._make(reply.rows()[0])


def fronts(tx: Transaction, ranges: Mapping[Lane, Range], count: int) -> Found:
    """The first `count` jobs of each range."""
    given = bind_ranges(tx, list(ranges.items()))
    return _by_lane(tx.request(_fronts(tx.dialect, False), count=count, **given))


def backs(tx: Transaction, lanes: Collection[Lane], count: int) -> Found:
    """The last `count` jobs of each lane."""
    given = tx.bind(Lane._fields, lanes)
    return _by_lane(tx.request(_backs(tx.dialect), count=count, **given))


def key_heads(tx: Transaction, starts: Mapping[Lane, Collection[EnqueuedJob]]) -> Found:
    """The first job of each of these jobs' limit keys. PostgreSQL reads from the given job on."""
    if not (rows := [(*lane, *job) for lane, of_lane in starts.items() for job in of_lane]):
        return dict
    return _by_lane(tx.request(_key_heads(tx.dialect), **tx.bind(_COLUMNS, rows)))


def next_key_heads(tx: Transaction, after: Mapping[Lane, str], count: int) -> Found:
    """The first job of each of the next `count` limit keys, without reading their others."""
    given = tx.bind(_KEYS, [(*lane, key) for lane, key in after.items()])
    return _by_lane(tx.request(_next_key_heads(tx.dialect), count=count, **given))


def bind_ranges(tx: Transaction, ranges: Sequence[tuple[Lane, Range]]) -> dict[str, Any]:
    return tx.bind(_RANGES, [(*lane, *each) for lane, each in ranges])


def bind_fair_keys(tx: Transaction, starts: Sequence[tuple[Lane, EnqueuedJob]]) -> dict[str, Any]:
    return tx.bind(_FAIR_KEYS, [(*lane, *job[:3], job.fair_key) for lane, job in starts])


def for_each(dialect: Dialect, given: Sequence[str], columns: str, query: str) -> Select[Any]:
    """Select from the jobs, named `found`, that `query` finds for each row of `given`."""
    types = {name: jobs.c[name.removeprefix("last_")].type for name in given}
    rows = select(*(column.label(name) for name, column in dialect.rows(types)[1].items()))
    lookup = dialect.lookup.format(query=f"FROM stoker_jobs WHERE {query}")
    return select(text(columns)).select_from(rows.subquery("given")).suffix_with(text(lookup))


def for_each_range(dialect: Dialect, columns: str, ending: str = "") -> Select[Any]:
    """Select from the first `:count` jobs of each range that `bind_ranges` gives."""
    in_range = f"{IN_LANE} AND {_IN_RANGE}" if dialect.keeps_dead_rows else IN_LANE
    query = f"{in_range} ORDER BY rank, due_at, id LIMIT :count {ending}"
    return for_each(dialect, _RANGES, columns, query)


def for_each_fair_key(dialect: Dialect, columns: str, ending: str = "") -> Select[Any]:
    """Select from the first `:count` jobs of each key that `bind_fair_keys` gives."""
    in_rank = f"{IN_LANE.replace(ENQUEUED, HAS_FAIR_KEY)} AND rank = given.rank"
    is_key = "fair_key = given.fair_key"
    if dialect.keeps_dead_rows:
        is_key = """fair_key <= given.fair_key AND
            (fair_key, due_at, id) >= (given.fair_key, given.due_at, given.id)
        """
    query = f"{in_rank} AND {is_key} ORDER BY fair_key, due_at, id LIMIT :count {ending}"
    return for_each(dialect, _FAIR_KEYS, columns, query)


@per_dialect
def _all_heads(dialect: Dialect) -> Executable:
    """A skip scan: one index lookup finds each lane's first job, however long the lane."""
    query = "FROM stoker_jobs WHERE {} ORDER BY queue, task, handling, rank, due_at, id LIMIT 1"
    first, following = (
        dialect.lookup.format(query=query.format(each))
        for each in (ENQUEUED, f"{ENQUEUED} AND {_IN_A_LATER_LANE}")
    )
    return text(f"""
        WITH RECURSIVE job AS (
            SELECT {_FOUND} FROM (SELECT 1) once {first}
            UNION ALL SELECT {_FOUND} FROM job {following}
        )
        SELECT *, {IS_OPEN.format(lane="job")} FROM job
    """)


@per_dialect
def _fronts(dialect: Dialect, as_heads: bool) -> Executable:
    is_open = f", {IS_OPEN.format(lane='found')}" if as_heads else ""
    return for_each_range(dialect, _FOUND + is_open)


@per_dialect
def _backs(dialect: Dialect) -> Executable:
    query = f"{IN_LANE} ORDER BY rank DESC, due_at DESC, id DESC LIMIT :count"
    return for_each(dialect, Lane._fields, _FOUND, query)


@per_dialect
def _key_heads(dialect: Dialect) -> Executable:
    # With `=`, the planner could drop the key from the order, and so walk the lane's own index.
    is_key = "limit_key BETWEEN given.limit_key AND given.limit_key"
    if dialect.keeps_dead_rows:
        is_key = """limit_key <= given.limit_key AND
            (limit_key, rank, due_at, id) >= (given.limit_key, given.rank, given.due_at, given.id)
        """
    query = f"{_KEYED_IN_LANE} AND {is_key} ORDER BY limit_key, rank, due_at, id LIMIT 1"
    return for_each(dialect, _COLUMNS, _FOUND, query)


@per_dialect
def _next_key_heads(dialect: Dialect) -> Executable:
    """A skip scan over the keys of each lane."""
    query = f"{_KEYED_IN_LANE} AND limit_key > given.limit_key"
    query += " ORDER BY limit_key, rank, due_at, id LIMIT 1"
    lookup = dialect.lookup.format(query=f"FROM stoker_jobs WHERE {query}")
    following = f"UNION ALL SELECT {_FOUND}, hops + 1 FROM job given {lookup} WHERE hops < :count"
    first = for_each(dialect, _KEYS, _FOUND, query).suffix_with(text(following))
    columns = [sql(f"found.{name}").label(name) for name in _COLUMNS]
    return select(
        first.with_only_columns(*columns, sql("1").label("hops")).cte("job", recursive=True)
    )


def _as_heads(reply: Reply) -> Callable[[], list[Head]]:
    return lambda: [
        Head(Lane._make(row[:3]), EnqueuedJob._make(row[3:9]), row[9]) for row in reply.rows()
    ]


def _by_lane(reply: Reply) -> Found:
    def read() -> dict[Lane, list[EnqueuedJob]]:
        found = defaultdict(list)
        for row in reply.rows():
            found[row[:3]].append(EnqueuedJob._make(row[3:9]))
        return {Lane._make(lane): sorted(of_lane) for lane, of_lane in found.items()}

    return read
