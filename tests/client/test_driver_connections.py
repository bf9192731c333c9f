"""Enqueueing on a caller's psycopg or sqlite3 connection."""

import asyncio
import sqlite3
import traceback
from contextlib import closing

import psycopg
import pytest
from psycopg.rows import dict_row
from psycopg.types.string import TextLoader

from stoker import ArgumentError, NotFound, Stoker
from stoker.storage.dialects import borrowed
from stoker.testing import isolated
from tests.support.machine import until

on_postgres = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def ping(app):
    return app.task(name="ping")(lambda password="": None)


def connect(url, *, autocommit=False):
    """It is set up in every way that could confuse a borrower."""
    if url.startswith("sqlite"):
        connection = sqlite3.connect(
            url.removeprefix("sqlite:///"),
            isolation_level=None if autocommit else "",
            detect_types=sqlite3.PARSE_DECLTYPES | sqlite3.PARSE_COLNAMES,
        )
        connection.row_factory, connection.text_factory = lambda _, row: {"row": row}, bytes
        return closing(connection)
    connection = psycopg.connect(
        url,
        autocommit=autocommit,
        row_factory=dict_row,
        cursor_factory=psycopg.RawCursor,
        options="-c search_path=nowhere -c timezone=Asia/Kolkata",
    )
    for name in ("int4", "int8", "float8"):
        connection.adapters.register_loader(name, TextLoader)
    return closing(connection)


def in_transaction(connection):
    if isinstance(connection, sqlite3.Connection):
        return connection.in_transaction
    return connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE


def total(app):
    return sum(app.admin.counts().values())


def enqueue_five(app, ping, session):
    using = ping.using(session=session)
    first = using.using(unique="k").enqueue("100% 'é'")
    assert using.using(unique="k").enqueue() == first
    using.using(after=first, delay=5).enqueue_many([{}, {}])
    with app.batch("two", session=session) as batch:
        ping.using(batch=batch).enqueue()
        ping.using(after=batch).enqueue()


def test_jobs_end_with_the_transaction_or_savepoint(app, ping, database_url):
    assert total(app) == 0
    with connect(database_url) as connection:
        enqueue_five(app, ping, connection)
        connection.rollback()
        enqueue_five(app, ping, connection)
        connection.execute("SAVEPOINT mine")
        ping.using(session=connection).enqueue()
        connection.execute("ROLLBACK TO mine")
        assert total(app) == 0
        connection.commit()
        assert total(app) == 5
        if database_url.startswith("sqlite"):
            assert connection.execute("SELECT 'a'").fetchall() == [{"row": (b"a",)}]
        else:
            shown = connection.execute("SELECT current_setting($1), 1 AS n", ["search_path"])
            assert shown.fetchone() == {"current_setting": "nowhere", "n": "1"}
            assert connection._notice_handlers == []


def test_with_autocommit_each_write_commits_whole_unless_the_caller_began(app, ping, database_url):
    with connect(database_url, autocommit=True) as connection:
        enqueue_five(app, ping, connection)
        with pytest.raises(NotFound), app.batch("half", session=connection) as batch:
            ping.using(batch=batch, after=999).enqueue()
        assert (total(app), in_transaction(connection)) == (5, False)
        connection.execute("BEGIN")
        ping.using(session=connection).enqueue()
        connection.execute("ROLLBACK")
        assert total(app) == 5


def test_an_interrupt_leaves_no_transaction_of_stokers_open(app, ping, database_url, monkeypatch):
    def interrupt(cursor, text, parameters=()):
        if text.startswith("INSERT"):
            raise KeyboardInterrupt
        execute(cursor, text, parameters)

    execute = borrowed._Cursor.execute
    monkeypatch.setattr(borrowed._Cursor, "execute", interrupt)
    with connect(database_url, autocommit=True) as connection:
        with pytest.raises(KeyboardInterrupt):
            ping.using(session=connection).enqueue()
        assert not in_transaction(connection)


@on_sqlite
def test_the_schema_may_be_created_inside_a_write(app, ping, database_url):
    with connect(database_url) as connection:
        connection.execute("CREATE TABLE orders (id)")
        for end in (connection.rollback, connection.commit):
            connection.execute("INSERT INTO orders VALUES (1)")
            enqueue_five(app, ping, connection)
            end()
    assert total(app) == 5


def test_a_batch_is_refused_after_a_rollback_but_not_after_a_commit(app, ping, database_url):
    assert total(app) == 0
    with connect(database_url) as connection:
        with (
            pytest.raises(ArgumentError, match="rolled back"),
            app.batch("undone", session=connection) as batch,
        ):
            ping.using(batch=batch).enqueue()
            connection.rollback()
            ping.using(batch=batch).enqueue_many([{}, {}])
        connection.rollback()
        with app.batch("kept", session=connection) as batch:
            ping.using(batch=batch).enqueue()
            connection.commit()
        connection.commit()
    assert total(app) == 1


def test_errors_are_the_drivers_and_show_no_argument(app, ping, database_url):
    secret = "hunter2"
    with app.database.write() as tx:
        tx.connection.exec_driver_sql("CREATE UNIQUE INDEX once ON stoker_jobs (args)")
    with connect(database_url) as connection:
        ping.using(session=connection).enqueue(secret)
        with pytest.raises((sqlite3.IntegrityError, psycopg.errors.UniqueViolation)) as caught:
            ping.using(session=connection).enqueue(secret)
        assert in_transaction(connection)
    assert secret not in "".join(traceback.format_exception(caught.value))
    with pytest.raises((sqlite3.Error, psycopg.Error, ArgumentError), match="closed"):
        ping.using(session=connection).enqueue()


def test_another_database_is_refused(ping, postgres, tmp_path):
    for url in ("sqlite:///:memory:", f"sqlite:///{tmp_path}/other.db", postgres.create_database()):
        with connect(url) as connection:
            with pytest.raises(ArgumentError, match="another database"):
                ping.using(session=connection).enqueue()
            connection.execute("SELECT 1")
            with pytest.raises(ArgumentError, match="session= takes"):
                ping.using(session=connection.cursor()).enqueue()


def test_enqueue_async_takes_a_blocking_connection(app, ping, database_url):
    assert total(app) == 0
    with connect(database_url) as connection:
        for end in (connection.rollback, connection.commit):
            asyncio.run(ping.using(session=connection).enqueue_async())
            end()
    assert total(app) == 1


@on_postgres
def test_an_async_connection_works_and_is_left_alone_once_cancelled(app, ping, database_url):
    async def main():
        async with await psycopg.AsyncConnection.connect(database_url) as connection:
            using = ping.using(session=connection)
            with pytest.raises(ArgumentError, match="enqueue_async"):
                using.enqueue()
            call = asyncio.create_task(using.enqueue_async())
            await asyncio.sleep(0)
            call.cancel()
            await asyncio.wait([call])
            await connection.rollback()
            async with app.batch("async", session=connection) as batch:
                await ping.using(batch=batch).enqueue_async()
            await using.using(after=batch).enqueue_async()
            assert total(app) == 0

    asyncio.run(main())
    assert total(app) == 2


def test_a_connection_like_stokers_own_is_all_that_it_needs(postgres_url, proxy):
    """Callers may hold every backend of a pooler, so another connection could wait for ever."""
    with closing(Stoker(postgres_url)) as app:
        app.database.prepare()
    with closing(Stoker(proxy.route(postgres_url))) as app:
        ping = app.task(name="ping")(lambda: None)
        for _ in range(2):
            with psycopg.connect(app.settings.url) as connection:
                connection.execute("SELECT 1")
                proxy.reset_counts()
                ping.using(session=connection).enqueue()
                round_trips = proxy.round_trips
        assert (round_trips, app.database.is_prepared) == (1, False)
        assert total(app) == 2


@on_postgres
def test_a_two_phase_transaction_can_be_prepared(app, ping, database_url):
    with psycopg.connect(database_url) as connection:
        connection.tpc_begin(database_url)
        ping.using(session=connection).enqueue()
        connection.tpc_prepare()
        connection.tpc_commit()
    assert total(app) == 1


def test_isolated_removes_the_jobs_of_a_rollback(app, ping, database_url):
    with isolated(app) as jobs, connect(database_url) as connection:
        enqueue_five(app, ping, connection)
        connection.rollback()
        assert (jobs.enqueued(), in_transaction(connection)) == ([], False)
        kept = ping.using(session=connection).enqueue()
        connection.execute("SAVEPOINT mine")
        enqueue_five(app, ping, connection)
        connection.execute("ROLLBACK TO mine")
        connection.commit()
        assert [call.job for call in jobs.enqueued()] == [kept]
        if database_url.startswith("postgres"):
            ping.using(session=connection).enqueue()
            connection.rollback()
        connection.close()
        assert jobs.run() == [kept]


@on_sqlite
def test_the_log_is_checkpointed_when_only_the_app_writes(app, database_url, monkeypatch):
    monkeypatch.setattr("stoker.storage.dialects.sqlite.wal_bug.WAL_LIMIT", 0)
    app.database.prepare()
    app.close()
    path = app.database.dialect.path
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("CREATE TABLE orders AS SELECT zeroblob(5000000)")
        until(lambda: path.stat().st_size > 5_000_000, what="a checkpoint")
