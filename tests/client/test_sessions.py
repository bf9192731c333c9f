"""Enqueueing in the caller's own transaction."""

import asyncio
import shutil
import time
from collections import deque

import pytest
from sqlalchemy import create_engine, table, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from stoker import ArgumentError, NotFound, Stoker, StorageError
from stoker.storage.dialects.sqlite.wal_bug import HAS_WAL_RESET_BUG
from tests.support.machine import until

TASKS = """
@app.task
def read_order(number: int) -> bool:
    from sqlalchemy import text
    with app.database.read() as tx:
        return bool(tx.execute(text(f"SELECT count(*) FROM orders WHERE id = {number}")).scalar())

@app.task
def nothing(): pass

@app.task(concurrency=1)
def one_at_a_time(): pass
"""


def engine_for(url):
    return create_engine(url.replace("postgresql:", "postgresql+psycopg:"))


@pytest.fixture
def engine(served):
    engine = engine_for(served.url)
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE IF NOT EXISTS orders (id integer)"))
    yield engine
    engine.dispose()


def test_a_job_starts_after_the_commit_and_sees_the_row(tasks, engine):
    with Session(engine) as session:
        session.execute(text("INSERT INTO orders VALUES (1)"))
        job = tasks.read_order.using(session=session).enqueue(1)
        time.sleep(0.5)
        session.commit()
    assert job.wait(30) is True


def test_a_rollback_leaves_no_job_and_no_count(tasks, admin, engine):
    before = sum(admin.counts().values())
    with engine.connect() as connection:
        job = tasks.nothing.using(session=connection).enqueue()
        tasks.nothing.using(session=connection, after=job).enqueue_many([{}, {}])
        with tasks.app.batch("undone", session=connection) as batch:
            tasks.nothing.using(batch=batch).enqueue()
        connection.rollback()
    with pytest.raises(NotFound):
        job.wait(1)
    assert sum(admin.counts().values()) == before


def test_an_async_session_works_through_enqueue_async(served, tasks, engine):
    url = served.url.replace("postgresql:", "postgresql+psycopg:").replace(
        "sqlite:", "sqlite+aiosqlite:"
    )

    async def main():
        async_engine = create_async_engine(url)
        async with AsyncSession(async_engine) as session:
            with pytest.raises(ArgumentError, match="enqueue_async"):
                tasks.nothing.using(session=session).enqueue()
            await session.execute(text("INSERT INTO orders VALUES (2)"))
            async with tasks.app.batch("async", session=session) as batch:
                await tasks.nothing.using(batch=batch).enqueue_async()
            job = await tasks.read_order.using(session=session, after=batch).enqueue_async(2)
            await session.commit()
        await async_engine.dispose()
        return job

    assert asyncio.run(main()).wait(30) is True


def test_a_unique_job_does_not_start_before_its_duplicate_is_committed(tasks, engine):
    original = tasks.read_order.using(unique="order", delay=1.5).enqueue(3)
    with Session(engine) as session:
        session.execute(text("INSERT INTO orders VALUES (3)"))
        job = tasks.read_order.using(unique="order", session=session).enqueue(3)
        time.sleep(2)
        if engine.name == "postgresql":
            tasks.nothing.enqueue().wait(30)
        session.commit()
    assert job.duplicate == (job == original)
    assert job.wait(30) is True


@pytest.mark.parametrize("served", ["postgres"], indirect=True)
def test_an_open_transaction_holds_up_no_parent_and_no_other_job(served, tasks, engine):
    parent = tasks.nothing.using(delay=600).enqueue()
    with Session(engine) as session:
        child = tasks.nothing.using(after=parent, session=session).enqueue()
        assert tasks.app.admin.delete([parent.id]).changed == [parent.id]
        tasks.nothing.using(after=parent, when="finished").enqueue().wait(30)
        session.commit()
    tasks.app.admin.requeue([parent.id])
    child.wait(30)
    assert child.state == "succeeded"


def test_a_session_on_another_database_is_refused(served, tasks, tmp_path, request):
    others = [f"sqlite:///{tmp_path / 'other.db'}", "sqlite://"]
    if served.url.startswith("postgres"):
        others.append(request.getfixturevalue("postgres_url"))
    else:
        others.append(
            f"sqlite:///{shutil.copy(served.directory / 'jobs.db', tmp_path / 'copy.db')}"
        )
    for url in others:
        with Session(other := engine_for(url)) as session:
            with pytest.raises(ArgumentError, match="another database"):
                tasks.nothing.using(session=session).enqueue()
            assert session.scalar(text("SELECT 1")) == 1
        other.dispose()
    with pytest.raises(ArgumentError, match="not a str"):
        tasks.nothing.using(session="db").enqueue()


@pytest.mark.parametrize("commit", [True, False])
def test_the_very_first_enqueue_may_come_inside_a_write(database_url, commit):
    app, engine = Stoker(database_url), engine_for(database_url)
    task = app.task(name="first")(lambda: None)
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE orders (id integer)"))
    with Session(engine) as session:
        session.execute(text("INSERT INTO orders VALUES (1)"))
        task.using(session=session).enqueue()
        task.using(session=session).enqueue()
        session.commit() if commit else session.rollback()
    task.enqueue()
    assert app.admin.counts()["enqueued"] == (3 if commit else 1)
    engine.dispose()
    app.close()


def test_a_hosts_connections_do_not_checkpoint_where_that_could_lose_pages(sqlite_url, tmp_path):
    Stoker(sqlite_url).admin.counts()
    for url, ours in ((sqlite_url, True), (f"sqlite:///{tmp_path / 'unrelated.db'}", False)):
        with create_engine(url).connect() as connection:
            pages = connection.scalar(text("PRAGMA wal_autocheckpoint"))
        assert (pages == 0) == (ours and HAS_WAL_RESET_BUG)


def test_enqueue_async_joins_the_callers_own_scoped_session(tasks, engine):
    session = scoped_session(sessionmaker(engine))
    job = asyncio.run(tasks.nothing.using(session=session).enqueue_async())
    assert session().in_transaction()
    session.commit()
    session.remove()
    assert job.wait(30) is None


def test_a_session_with_several_binds_is_asked_for_one_connection(tasks, engine):
    orders = table("orders")
    with Session(binds={orders: engine}) as session:
        with pytest.raises(ArgumentError, match="bind_arguments"):
            tasks.nothing.using(session=session).enqueue()
        connection = session.connection(bind_arguments={"bind": engine})
        job = tasks.nothing.using(session=connection).enqueue()
        session.commit()
    assert job.wait(30) is None


@pytest.mark.parametrize("served", ["postgres"], indirect=True)
def test_an_open_transaction_holds_up_only_the_unique_job_that_it_duplicates(tasks, admin, engine):
    admin.pause_queue("default")
    parent = tasks.nothing.enqueue()
    tasks.one_at_a_time.using(unique="head").enqueue()
    behind = tasks.one_at_a_time.enqueue()
    with Session(engine) as session:
        child = tasks.nothing.using(after=parent, session=session).enqueue()
        original = tasks.one_at_a_time.using(unique="head", session=session).enqueue()
        admin.resume_queue("default")
        parent.wait(30)
        behind.wait(30)
        assert original.state == "enqueued"
        session.commit()
    child.wait(30)
    original.wait(30)


def test_the_wait_for_an_uncommitted_duplicate_has_a_limit(postgres_url, monkeypatch):
    monkeypatch.setattr("stoker.storage.dialects.postgres.connections.LOCK_TIMEOUT", 0.2)
    app, engine = Stoker(postgres_url), engine_for(postgres_url)
    keyed = app.task(name="keyed")(lambda: None).using(unique="k")
    with Session(engine) as session:
        keyed.using(session=session).enqueue()
        with pytest.raises(StorageError, match="Another transaction"):
            keyed.enqueue()
    engine.dispose()
    app.close()


def test_a_rollback_inside_a_batch_is_named(tasks, engine):
    with (
        Session(engine) as session,
        pytest.raises(ArgumentError, match="rolled back"),
        tasks.app.batch("undone", session=session) as batch,
    ):
        tasks.nothing.using(batch=batch).enqueue()
        session.rollback()


@pytest.mark.parametrize("served", ["postgres"], indirect=True)
@pytest.mark.parametrize("held_until", ["started", "finished"])
def test_a_unique_job_starts_although_sessions_keep_duplicating_it(
    tasks, admin, engine, held_until
):
    keyed = tasks.nothing.using(unique=f"hot until {held_until}", unique_until=held_until)
    admin.pause_queue("default")
    original = keyed.enqueue()
    sessions = deque([Session(engine), Session(engine)])

    def is_duplicate():
        job = keyed.using(session=sessions[0]).enqueue()
        sessions.rotate()
        sessions[0].commit()
        return job == original

    try:
        assert is_duplicate()
        admin.resume_queue("default")
        until(lambda: not is_duplicate(), what="the original to release its key")
    finally:
        for session in sessions:
            session.close()
    original.wait(30)


@pytest.mark.parametrize("served", ["postgres"], indirect=True)
def test_a_duplicate_outside_a_session_takes_no_lock_on_the_original(tasks, engine):
    keyed = tasks.nothing.using(unique="unlocked", delay=600)
    original = keyed.enqueue()
    with engine.connect() as connection:
        connection.execute(text(f"SELECT FROM stoker_jobs WHERE id = {original.id} FOR UPDATE"))
        assert keyed.enqueue() == original
