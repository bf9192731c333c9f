"""A caller's connection may autocommit, or look for tables elsewhere."""

import asyncio
import traceback
from contextlib import closing

import pytest
from sqlalchemy import NullPool, create_engine, event, text
from sqlalchemy.exc import IntegrityError, OperationalError
from sqlalchemy.ext.asyncio import create_async_engine

from stoker import NotFound, Stoker

on_postgres = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


@pytest.fixture
def ping(app):
    return app.task(name="ping")(lambda password="": None)


def connect(url, **options):
    url = url.replace("postgresql:", "postgresql+psycopg:")
    return create_engine(url, poolclass=NullPool, **options).connect()


def total(app):
    return sum(app.admin.counts().values())


def test_a_write_on_an_autocommit_connection_is_all_or_nothing(app, ping, database_url):
    with connect(database_url, isolation_level="AUTOCOMMIT") as connection:
        with pytest.raises(NotFound), app.batch("half", session=connection) as batch:
            ping.using(batch=batch).enqueue()
            ping.using(batch=batch, after=999).enqueue()
        assert total(app) == 0
        parent = ping.using(session=connection).enqueue()
        seen = set()

        @event.listens_for(connection, "before_cursor_execute")
        def look(*_):
            seen.add(total(app))

        ping.using(session=connection, after=parent).enqueue_many([{}, {}])
        assert (seen, total(app)) == ({1}, 3)


def test_an_async_connection_may_autocommit(app, ping, database_url):
    url = database_url.replace("postgresql:", "postgresql+psycopg:")
    url = url.replace("sqlite:", "sqlite+aiosqlite:")

    async def main():
        engine = create_async_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT")
        async with engine.connect() as connection:
            await ping.using(session=connection).enqueue_async()
            with pytest.raises(NotFound):
                async with app.batch("half", session=connection) as batch:
                    await ping.using(batch=batch).enqueue_async()
                    await ping.using(batch=batch, after=999).enqueue_async()

    assert total(app) == 0
    asyncio.run(main())
    assert total(app) == 1


def test_a_transaction_that_a_listener_begins_is_joined(app, ping, database_url):
    assert total(app) == 0
    with connect(database_url, isolation_level="AUTOCOMMIT") as connection:
        event.listen(connection, "begin", lambda each: each.exec_driver_sql("BEGIN"))
        for end in (connection.rollback, connection.commit, connection.rollback):
            ping.using(session=connection).enqueue()
            end()
    assert total(app) == 1


def test_a_translate_map_is_left_to_the_callers_tables(app, ping, database_url):
    options = {"schema_translate_map": {None: "tenant"}}
    assert total(app) == 0
    with connect(database_url, execution_options=options) as connection:
        ping.using(session=connection).enqueue()
        connection.commit()
        assert connection.get_execution_options() == options
    assert total(app) == 1


@on_postgres
def test_jobs_go_to_their_own_schema_whatever_the_search_path(app, ping, database_url):
    with (
        connect(database_url) as connection,
        closing(Stoker(f"{database_url}?options=-csearch_path%3D%22Jobs%22")) as other,
    ):
        connection.execute(text('CREATE SCHEMA "Jobs"'))
        connection.commit()
        other.task(name="ping")(lambda: None).using(session=connection).enqueue()
        for path in ("public", '"Jobs", public', "nowhere"):
            connection.execute(text(f"SET LOCAL search_path = {path}"))
            with app.batch("one", session=connection) as batch:
                ping.using(batch=batch).enqueue()
            with pytest.raises(NotFound):
                ping.using(session=connection, after=999).enqueue()
            assert connection.scalar(text("SHOW search_path")) == path
            connection.commit()
        assert connection.scalar(text("SHOW search_path")) == '"$user", public'
        assert (total(app), total(other)) == (3, 1)


@on_postgres
def test_a_snapshot_may_be_older_than_the_schema_and_errors_keep_their_type(
    app, ping, database_url
):
    with connect(database_url, isolation_level="REPEATABLE READ") as connection:
        connection.execute(text("SELECT 1"))
        ping.using(session=connection).enqueue()
        connection.commit()
        assert total(app) == 1
        connection.execute(text("SET LOCAL search_path = nowhere; SELECT 1"))
        ping.using(unique="k").enqueue()
        with pytest.raises(OperationalError) as caught:
            ping.using(unique="k", session=connection).enqueue()
        assert caught.value.orig.sqlstate == "40001"


def test_an_error_on_the_callers_connection_shows_no_argument(app, ping, database_url):
    secret = "hunter2"
    assert total(app) == 0
    with connect(database_url) as connection:
        connection.execute(text("CREATE UNIQUE INDEX once ON stoker_jobs (args)"))
        ping.using(session=connection).enqueue(secret)
        with pytest.raises(IntegrityError) as caught:
            ping.using(session=connection).enqueue(secret)
    assert secret not in "".join(traceback.format_exception(caught.value))
