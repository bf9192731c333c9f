"""Reading a lane by fair key, and storing which key had the last turn."""

import json
from collections.abc import Callable, Collection, Mapping

from sqlalchemy import Executable, and_, select, text

from stoker.storage.dialects.base import Dialect, Reply, per_dialect
from stoker.storage.queue import lanes
from stoker.storage.queue.lanes import EnqueuedJob
from stoker.storage.schema.limits import turns
from stoker.storage.schema.queue import ENQUEUED, HAS_FAIR_KEY
from stoker.storage.transaction import Transaction
from stoker.values.runs import Lane

#: It waits for the statement's reply, so that several statements can share a round trip.
Jobs = Callable[[], list[EnqueuedJob]]
#: By rank, the key that had the last turn in a lane.
LastKeys = dict[int, str]

_IN_RANK = "queue = :queue AND task = :task AND handling = :handling AND rank = :rank"
_JOB = ", ".join(EnqueuedJob._fields)
_FOUND = ", ".join(f"found.{name}" for name in EnqueuedJob._fields)
_INDEXED = text(
    "SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass('stoker_jobs_fair')"
)
_INDEXED_ON_SQLITE = text("SELECT 1 FROM sqlite_master WHERE name = 'stoker_jobs_fair'")


def is_indexed(tx: Transaction) -> bool:
    """Whether the index of fair keys is built. Without it, each key would cost a whole lane."""
    query = _INDEXED_ON_SQLITE if tx.dialect.single_writer else _INDEXED
    return any(valid for (valid,) in tx.fetch(query))


def last_keys(tx: Transaction, wanted: Collection[Lane]) -> dict[Lane, LastKeys]:
    rows = tx.fetch(_last_keys(tx.dialect), **tx.bind(Lane._fields, wanted))
    return {lane: {} for lane in wanted} | {
        Lane(*row[:3]): dict(json.loads(row[3])) for row in rows
    }


def store_last_keys(tx: Transaction, changed: Mapping[Lane, LastKeys]) -> None:
    # In order, so that two servers cannot deadlock.
    pairs = {lane: json.dumps(list(changed[lane].items())) for lane in sorted(changed)}
    tx.upsert(turns, [lane._asdict() | {"last_keys": each} for lane, each in pairs.items()])


def key_heads(tx: Transaction, lane: Lane, rank: int, after: str, count: int) -> Jobs:
    """The first job of each of the next `count` keys. The first key follows the last."""
    query = _key_heads(tx.dialect)
    return _jobs(tx.request(query, **lane._asdict(), rank=rank, after=after, count=count))


def key_fronts(tx: Transaction, lane: Lane, starts: Collection[EnqueuedJob], count: int) -> Jobs:
    """The first `count` jobs of each of these jobs' keys, from the given job on."""
    given = lanes.bind_fair_keys(tx, [(lane, job) for job in starts])
    return _jobs(tx.request(_key_fronts(tx.dialect), count=count, **given))


def unkeyed(tx: Transaction, lane: Lane, start: EnqueuedJob, reach: int, count: int) -> Jobs:
    """Of `reach` jobs from `start` on, the first `count` that have no key, and the very last.

    An index of such jobs would hold those of every other task too.
    """
    given = lane._asdict() | {"rank": start.rank, "due_at": start.due_at, "id": start.id}
    return _jobs(tx.request(_unkeyed(tx.dialect), **given, reach=reach, count=count))


def _jobs(reply: Reply) -> Jobs:
    return lambda: list(map(EnqueuedJob._make, reply.rows()))


@per_dialect
def _last_keys(dialect: Dialect) -> Executable:
    table, given = dialect.rows({name: turns.c[name].type for name in Lane._fields})
    same = and_(*(turns.c[name] == value for name, value in given.items()))
    return select(turns).select_from(table.join(turns, same))


@per_dialect
def _key_heads(dialect: Dialect) -> Executable:
    """Two skip scans: one from `after` to the last key, and one from the first key to `after`."""

    def first(condition: str) -> str:
        query = f"{HAS_FAIR_KEY} AND {_IN_RANK} AND {condition} ORDER BY fair_key, due_at, id"
        return dialect.lookup.format(query=f"FROM stoker_jobs WHERE {query} LIMIT 1")

    return text(f"""
        WITH RECURSIVE later AS (
            SELECT {_FOUND}, 1 AS hops FROM (SELECT 1) once {first("fair_key > :after")}
            UNION ALL SELECT {_FOUND}, hops + 1
            FROM later given {first("fair_key > given.fair_key")} WHERE hops < :count
        ), earlier AS (
            SELECT {_FOUND}, hops + 1 AS hops FROM (SELECT count(*) AS hops FROM later) given
            {first("fair_key <= :after")} WHERE hops < :count
            UNION ALL SELECT {_FOUND}, hops + 1
            FROM earlier given {first("fair_key > given.fair_key AND fair_key <= :after")}
            WHERE hops < :count
        )
        SELECT {_JOB} FROM later UNION ALL SELECT {_JOB} FROM earlier
    """)


@per_dialect
def _key_fronts(dialect: Dialect) -> Executable:
    return lanes.for_each_fair_key(dialect, _FOUND)


@per_dialect
def _unkeyed(dialect: Dialect) -> Executable:
    first = "ORDER BY due_at, id LIMIT :reach"
    query = f"SELECT {_JOB} FROM stoker_jobs WHERE {ENQUEUED} AND {_IN_RANK} AND"
    stretch = f"{query} (due_at, id) >= (:due_at, :id) {first}"
    if not dialect.seeks_by_id:
        same_time = f"{query} due_at = :due_at AND id >= :id"
        stretch = f"{same_time} UNION ALL {query} due_at > :due_at {first}"
    return text(f"""
        WITH stretch AS ({stretch})
        SELECT * FROM (
            SELECT * FROM stretch WHERE fair_key IS NULL ORDER BY due_at, id LIMIT :count
        ) unkeyed
        UNION SELECT * FROM (SELECT * FROM stretch ORDER BY due_at DESC, id DESC LIMIT 1) reached
    """)
