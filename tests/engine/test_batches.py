"""Batches that are still open, and those that are just closing."""

import asyncio

import pytest
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from stoker import ArgumentError, Stoker
from stoker.storage import batches, continuations


@pytest.fixture
def task(app):
    return app.task(name="nothing")(lambda: None)


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_a_continuation_attached_while_its_batch_closes_is_released(app, task):
    with app.batch("empty") as batch:
        pass
    with app.database.write() as closing:
        assert batches.close_finished(closing)
        child = task.using(after=batch).enqueue()
        app.database.write_patiently(continuations.advance)
    app.database.write_patiently(continuations.advance)
    assert child.state == "enqueued"


def test_a_continuation_is_written_in_the_async_session_of_its_batch(app, task, database_url):
    url = database_url.replace("postgresql:", "postgresql+psycopg:")
    engine = create_async_engine(url.replace("sqlite:", "sqlite+aiosqlite:"))

    async def main():
        async with AsyncSession(engine) as session, session.begin():  # noqa: SIM117
            async with app.batch("async", session=session) as batch:
                await task.using(batch=batch).enqueue_async()
                return await task.using(after=batch).enqueue_async()

    with asyncio.Runner() as runner:
        try:
            assert runner.run(main()).state == "awaiting"
        finally:
            runner.run(engine.dispose())


def test_a_script_can_batch_the_tasks_of_its_imported_copy(app, task, database_url, tmp_path):
    as_script, elsewhere = Stoker(database_url), Stoker(tmp_path / "other.db")
    with as_script.batch("copy") as batch:
        jobs = [task.using(batch=batch).enqueue(), task.using(after=batch).enqueue()]
        with pytest.raises(ArgumentError, match="another database"):
            elsewhere.task(name="far")(lambda: None).using(batch=batch).enqueue()
    assert [job.state for job in jobs] == ["enqueued", "awaiting"]
    as_script.close()


def test_waiting_for_a_batch_that_is_written_later_is_refused_at_once(app, task):
    with app.batch("outer") as outer, app.batch("inner") as inner:
        first = task.using(batch=inner).enqueue()
        second = task.using(batch=outer, after=inner).enqueue()
        for parent in (outer, second):
            with pytest.raises(ArgumentError, match="after the block of outer"):
                task.using(batch=inner, after=parent).enqueue()
    assert (first.state, second.state) == ("enqueued", "awaiting")


def test_jobs_join_a_batch_from_many_threads_at_once(app, task):
    async def main():
        async with app.batch("together") as batch:
            joining = task.using(batch=batch)
            return await asyncio.gather(*(joining.enqueue_async() for _ in range(200)))

    assert len({job.id for job in asyncio.run(main())}) == app.admin.counts()["enqueued"] == 200


def test_a_job_cannot_wait_for_its_own_batch_through_other_jobs(app, task):
    with app.batch("circle") as batch:
        follower = task.using(after=task.using(after=batch).enqueue()).enqueue()
        with pytest.raises(ArgumentError, match="nor for a job that does"):
            task.using(batch=batch, after=follower).enqueue()
