"""What each call costs when the database is across a network."""

import asyncio
from contextlib import closing

import pytest
from sqlalchemy import NullPool, create_engine
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from stoker import ArgumentError, JobFailed, NotFound, Stoker
from stoker.job import Job
from tests.support.machine import until


def report(number: int = 0):
    return number


def for_sqlalchemy(url):
    return url.replace("postgresql:", "postgresql+psycopg:")


@pytest.fixture
def task(postgres_url, proxy):
    with closing(Stoker(postgres_url)) as app:
        app.database.prepare()
    with closing(Stoker(proxy.route(postgres_url))) as app:
        yield app.task(report)


def round_trips(proxy, call):
    call()
    proxy.reset_counts()
    call()
    return proxy.round_trips


def test_calls_take_few_round_trips(task, proxy):
    job = task.enqueue()
    assert proxy.round_trips == 5
    keys = iter("ab")
    assert round_trips(proxy, task.enqueue) == 1
    assert round_trips(proxy, lambda: task.using(unique=next(keys)).enqueue()) == 1
    assert round_trips(proxy, task.using(unique="a").enqueue) <= 2
    assert round_trips(proxy, task.using(after=job).enqueue) <= 3
    assert round_trips(proxy, lambda: job.state) == 1
    task.app.admin.delete([job.id])
    proxy.reset_counts()
    with pytest.raises(JobFailed):
        job.wait()
    assert proxy.round_trips == 1


def test_an_enqueue_takes_one_round_trip_whether_or_not_it_wakes_the_servers(
    task, proxy, monkeypatch
):
    task.enqueue()
    for wakes in (False, False, True, True, False, True):
        monkeypatch.setattr(task.app.database.dialect, "should_wake", lambda wakes=wakes: wakes)
        proxy.reset_counts()
        task.enqueue()
        assert (proxy.round_trips, "pg_notify" in proxy.statements[-1]) == (1, wakes)


def test_a_session_takes_one_round_trip_and_a_new_connection_one_more(task, proxy):
    engine = create_engine(for_sqlalchemy(task.app.settings.url), poolclass=NullPool)
    for _ in range(2):
        with Session(engine) as session:
            session.connection().exec_driver_sql("SELECT 1")
            proxy.reset_counts()
            task.using(session=session).enqueue()
            first = proxy.round_trips
            assert round_trips(proxy, task.using(session=session).enqueue) == 1
    assert first == 2


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_two_phase_session_commits_its_job_and_wakes_servers(task, proxy, postgres_url, kind):
    async def enqueue_async():
        engine = create_async_engine(for_sqlalchemy(postgres_url), poolclass=NullPool)
        async with AsyncSession(engine, twophase=True) as session, session.begin():
            return await task.using(session=session).enqueue_async()

    if kind == "async":
        job = asyncio.run(enqueue_async())
    else:
        engine = create_engine(for_sqlalchemy(postgres_url), poolclass=NullPool)
        with Session(engine, twophase=True) as session, session.begin():
            job = task.using(session=session).enqueue()
    assert job.state == "enqueued"
    until(lambda: any("pg_notify" in statement for statement in proxy.statements))


def test_a_batch_is_not_written_after_its_two_phase_session_rolled_back(task, postgres_url):
    engine = create_engine(for_sqlalchemy(postgres_url), poolclass=NullPool)
    with (
        Session(engine, twophase=True) as session,
        pytest.raises(ArgumentError, match="rolled back"),
        task.app.batch("undone", session=session) as batch,
    ):
        task.using(batch=batch).enqueue()
        session.rollback()


def test_a_thousand_waits_share_their_polls(task, proxy, postgres_url):
    jobs = task.enqueue_many([{}] * 1000)

    async def wait_for_all():
        waits = [asyncio.ensure_future(job.wait_async(60)) for job in jobs]
        await asyncio.sleep(0.2)
        waits[0].cancel()
        with closing(Stoker(postgres_url)) as other:
            other.admin.delete([job.id for job in jobs])
        return await asyncio.gather(*waits[1:], return_exceptions=True)

    proxy.reset_counts()
    assert [failure.job_id for failure in asyncio.run(wait_for_all())] == [j.id for j in jobs[1:]]
    assert proxy.round_trips < 200


def test_async_waits_end_each_in_its_own_way(app):
    waiting, deleted = app.task(report).enqueue_many([{}, {}])
    app.admin.delete([deleted.id])

    async def wait_for_all():
        waits = [waiting.wait_async(0.05), deleted.wait_async(0), Job(app, 99).wait_async()]
        return await asyncio.gather(*waits, return_exceptions=True)

    errors = asyncio.run(wait_for_all())
    assert all(map(isinstance, errors, [TimeoutError, JobFailed, NotFound]))
