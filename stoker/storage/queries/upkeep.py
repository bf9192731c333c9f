"""Signs that PostgreSQL's tables are not being kept up: vacuum held back, or roll-ups behind."""

from typing import Literal, NamedTuple

from sqlalchemy import bindparam, func, select, text

from stoker.storage.schema.stats import count_changes
from stoker.storage.transaction import Transaction


class VacuumBlocker(NamedTuple):
    """What keeps vacuum from removing the rows that have died since it began."""

    kind: Literal["transaction", "prepared", "slot", "standby"]
    #: A process id, a prepared transaction's identifier or a slot's name.
    name: str
    user: str | None
    application: str | None
    #: Seconds. If `is_exact` is false, PostgreSQL does not tell, and it is older than this.
    age: float
    is_exact: bool
    #: PostgreSQL's estimate for the jobs table.
    dead_rows: int


def vacuum_blocker(tx: Transaction) -> VacuumBlocker | None:
    """The oldest one, however young that is."""
    if tx.dialect.single_writer or not tx.execute(_MAY_LOOK).scalar():
        return None
    return next(map(VacuumBlocker._make, tx.execute(_OLDEST_BLOCKER).all()), None)


def has_unsummed_changes(tx: Transaction, count: int) -> bool:
    """Whether this many changes of counts are waiting for a roll-up."""
    return tx.dialect.defers_counts and tx.execute(_UNSUMMED, count=count).scalar() == count


_UNSUMMED = select(func.count()).select_from(
    select(count_changes.c.jobs).limit(bindparam("count")).subquery()
)
# Some installations take these views away from ordinary roles.
_MAY_LOOK = text("""
    SELECT bool_and(has_table_privilege(name, 'SELECT')) FROM unnest(ARRAY[
        'pg_stat_activity', 'pg_stat_progress_vacuum', 'pg_prepared_xacts', 'pg_replication_slots'
    ]) name
""")
# A snapshot matters only in this database or on a standby, but a writer matters in any database.
# Younger snapshots repeat the id of the oldest writer, so on a tie the writer is the cause.
#
# A slot has no start time, and another role's is hidden. Its age then comes from our statistics: if
# a bucket that closed an hour ago was written by a later transaction, it is over an hour old.
_OLDEST_BLOCKER = text("""
    WITH blocker (kind, name, role, application, began, ids, writes) AS (
        SELECT CASE WHEN datid IS NULL THEN 'standby' ELSE 'transaction' END, CAST(pid AS text),
            CAST(usename AS text), application_name, xact_start,
            greatest(age(backend_xid), age(backend_xmin)),
            age(backend_xid) >= coalesce(age(backend_xmin), 0)
        FROM pg_stat_activity
        WHERE pid <> pg_backend_pid() AND usesysid IS NOT NULL
            AND (backend_xid IS NOT NULL OR datid IS NULL OR datname = current_database())
            AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
        UNION ALL
        SELECT 'prepared', gid, CAST(owner AS text), NULL, prepared, age(transaction), true
        FROM pg_prepared_xacts
        UNION ALL
        SELECT 'slot', CAST(slot_name AS text), NULL, NULL, NULL, age(xmin), false
        FROM pg_replication_slots
    )
    SELECT kind, name, role, application,
        coalesce(date_part('epoch', statement_timestamp() - began), (
            SELECT max(seconds)
            FROM (VALUES (30, 10), (600, 60), (3600, 900), (21600, 3600)) span (seconds, step)
            WHERE ids >= (
                SELECT age(xmin) FROM stoker_stats
                WHERE resolution = step AND bucket <= CAST(
                    date_part('epoch', statement_timestamp()) - seconds - step AS bigint
                )
                ORDER BY bucket DESC LIMIT 1
            )
        ), 0),
        began IS NOT NULL,
        pg_stat_get_dead_tuples(CAST('stoker_jobs' AS regclass))
    FROM (
        SELECT * FROM blocker WHERE ids IS NOT NULL
        ORDER BY ids DESC, writes IS TRUE DESC, kind = 'slot' DESC, began LIMIT 1
    ) oldest
""")
