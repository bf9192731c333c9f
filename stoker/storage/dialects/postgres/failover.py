"""Telling a dead connection from a slow statement, and starting safely on a promoted standby."""

import time
from collections.abc import Sequence
from contextlib import closing, suppress

import psycopg

from stoker.storage.dialects.base import LOCK_TIMEOUT
from stoker.storage.dialects.postgres.connector import Connector
from stoker.storage.dialects.postgres.watched import WatchedConnection

#: Seconds of silence after which a fresh connection is asked about a statement.
LATE_AFTER = 1.0
#: A backend that has only just finished may have a reply on its way.
_IS_AT_WORK = """
    SELECT FROM pg_stat_activity WHERE pid = %(pid)s AND backend_start <= %(opened_at)s
        AND (wait_event_type IS DISTINCT FROM 'Client' OR state_change > now() - interval '2 s')
"""
#: Behind a pooler the backend is not known, so any of Stoker's that is at work may be the one.
_ANY_AT_WORK = """
    SELECT FROM pg_stat_activity
    WHERE usename = session_user AND datname = current_database() AND pid <> pg_backend_pid()
        AND application_name = current_setting('application_name')
        AND wait_event_type IS DISTINCT FROM 'Client'
"""
_TERMINATE = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE pid = %(pid)s AND backend_start <= %(opened_at)s
"""
#: Seconds of silence after which a backend that is not at work has lost its client. Behind a pooler
#: there is less to go by.
_PATIENCE, _POOLER_PATIENCE = 2.0, 3.0
#: In bytes a second. A tunnel or a proxy takes a request at once, and may be slow to pass it on.
_SLOWEST_UPLOAD = 50_000

#: If the server was lately a standby, a time after which it got nothing from its primary.
_PROMOTED_AFTER = """
    SELECT date_part('epoch', latest)
    FROM greatest(pg_last_xact_replay_timestamp(), pg_postmaster_start_time()) latest
    WHERE latest > now() - interval '1 day'
        AND (pg_last_wal_receive_lsn() IS NOT NULL OR pg_last_xact_replay_timestamp() IS NOT NULL)
"""
_ID_STEP = 1_000_000
#: A sequence that stands at a multiple of the step has been moved already, and not used since.
_SKIP_IDS = """
    SELECT setval(sequence, (last / {step} + 2) * {step})
    FROM CAST(pg_get_serial_sequence('{table}', 'id') AS regclass) sequence,
        coalesce(pg_sequence_last_value(sequence), 1) last
    WHERE last % {step} <> 0
        AND coalesce((SELECT {created} FROM {table} ORDER BY id DESC LIMIT 1), 0) <= {after};
"""
_CREATED = {
    "stoker_jobs": "created_at",
    "stoker_batches": "created_at",
    "stoker_servers": "started_at",
}


def end_dead_waits(connector: Connector, late: Sequence[WatchedConnection]) -> None:
    """End each wait whose reply will never come. While no server answers, none is ended."""
    silences = [(driver, driver.silent_since) for driver in late]
    with closing(connector.connect()) as fresh, fresh.waiting_at_most(_PATIENCE):
        for driver, since in silences:
            if since and _is_dead(driver, time.monotonic() - since, fresh):
                if driver.silent_since != since:
                    continue
                driver.give_up_at = 0
                if driver.keeps_settings and driver.backend.server == fresh.backend.server:
                    # This frees its locks, and keeps a delayed request from running after all.
                    _count_backends(fresh, _TERMINATE, driver)


def _is_dead(driver: WatchedConnection, silent_for: float, fresh: WatchedConnection) -> bool:
    if driver.backend.server != fresh.backend.server:
        # A read-only server proves nothing: it may be one of several behind the same address.
        return not fresh.backend.read_only or (
            driver.backend.read_only and silent_for > LOCK_TIMEOUT
        )
    patience = _PATIENCE if driver.keeps_settings else _POOLER_PATIENCE
    if silent_for < min(patience + driver.uploaded / _SLOWEST_UPLOAD, LOCK_TIMEOUT):
        return False
    at_work = _IS_AT_WORK if driver.keeps_settings else _ANY_AT_WORK
    return _count_backends(fresh, at_work, driver) == 0


def _count_backends(fresh: WatchedConnection, query: str, driver: WatchedConnection) -> int:
    # A login that acts as another role cannot see its own backends. This lasts for one query.
    fresh.request("SELECT set_config('role', 'none', true)")
    return fresh.request(query, driver.backend._asdict()).count()


def skip_lost_ids(driver: WatchedConnection, settings: str) -> None:
    """On a standby that was just promoted, move past the ids of rows that it may have missed.

    Otherwise a new job could get the id of a lost one, and with it that job's result or waiters.
    """
    # Not every host offers these functions, and not every role may change the sequences.
    refusals = psycopg.NotSupportedError, psycopg.InternalError, psycopg.ProgrammingError
    with suppress(*refusals):
        # No pool watches this connection yet, and only a pooler's queue could delay this reply.
        with driver.waiting_at_most(2 * (_PATIENCE if driver.keeps_settings else LOCK_TIMEOUT)):
            promoted = driver.execute(_PROMOTED_AFTER).fetchall()
        for (after,) in promoted:
            skips = "".join(
                _SKIP_IDS.format(table=table, created=created, after=after, step=_ID_STEP)
                for table, created in _CREATED.items()
            )
            lock = "pg_advisory_xact_lock(hashtextextended('stoker skip ids', 0))"
            with driver.waiting_at_most(2 * LOCK_TIMEOUT):
                driver.execute(f"SELECT {settings}; SELECT {lock}; {skips}", prepare=False)
