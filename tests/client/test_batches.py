"""Batches as they open and close, and failures that travel down chains of continuations."""

import asyncio

import pytest
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from stoker import ArgumentError, Stoker
from stoker.storage.queue import batches, continuations
from stoker.values.states import When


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
        app.database.write_with_retry(continuations.advance)
    app.database.write_with_retry(continuations.advance)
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
            in_caller_transaction = task.using(batch=batch)
            return await asyncio.gather(
                *(in_caller_transaction.enqueue_async() for _ in range(200))
            )

    assert len({job.id for job in asyncio.run(main())}) == app.admin.counts()["enqueued"] == 200


def test_a_job_cannot_wait_for_its_own_batch_through_other_jobs(app, task):
    with app.batch("circle") as batch:
        follower = task.using(after=task.using(after=batch).enqueue()).enqueue()
        with pytest.raises(ArgumentError, match="nor for a job that does"):
            task.using(batch=batch, after=follower).enqueue()


def settle(scene):
    with scene.writing() as tx:
        while batches.close_finished(tx) | continuations.advance(tx):
            pass


def chain(scene, first, length, **options):
    jobs = [first]
    for _ in range(length):
        jobs.append(scene.send.using(after=jobs[-1], **options).enqueue())
    return jobs[1:]


@pytest.mark.parametrize("requeued", ["the parent", "its child"])
def test_a_batch_fails_while_its_jobs_await_a_failed_parent(scene, requeued):
    outside = scene.send.enqueue()
    with scene.app.batch("chain") as batch:
        members = chain(scene, outside, 3, batch=batch)
    success, *handlers = (scene.send.using(after=batch, when=when).enqueue() for when in When)
    scene.fail(outside)
    settle(scene)
    assert scene.admin.batch(batch.id).outcome == "failed"
    assert [job.state for job in (success, *handlers)] == ["awaiting", "enqueued", "enqueued"]
    assert "Awaiting jobs wait for" in scene.admin.job(success.id).diagnosis.remedy
    to_run = [outside, *members] if requeued == "the parent" else members
    scene.admin.requeue([to_run[0].id])
    for job in to_run:
        settle(scene)
        assert scene.admin.batch(batch.id).outcome == "unfinished"
        scene.succeed(job)
    settle(scene)
    assert (scene.admin.batch(batch.id).outcome, success.state) == ("succeeded", "enqueued")


def test_a_handler_at_the_end_of_a_chain_runs_once_all_before_it_has_ended(scene):
    failing, slow = scene.failed(), scene.send.enqueue()
    middle = scene.send.using(after=[failing, slow]).enqueue()
    handler = scene.send.using(after=chain(scene, middle, 2)[-1], when="failed").enqueue()
    settle(scene)
    assert handler.state == "awaiting"
    scene.succeed(slow)
    settle(scene)
    assert (middle.state, handler.state) == ("awaiting", "enqueued")


def test_a_failure_that_is_requeued_before_maintenance_sees_it_starts_no_handler(scene):
    with scene.app.batch("mended") as batch:
        first, slow = scene.send.using(batch=batch).enqueue_many([{}, {}])
        last = chain(scene, first, 3, batch=batch)[-1]
    handlers = [
        scene.send.using(after=each, when="failed").enqueue() for each in (batch, [last, slow])
    ]
    scene.fail(first)
    settle(scene)
    scene.admin.requeue([first.id])
    scene.succeed(first)
    scene.succeed(slow)
    settle(scene)
    assert [job.state for job in handlers] == ["awaiting", "awaiting"]


def test_a_handler_that_was_not_needed_is_no_failure_to_its_children(scene):
    work = scene.succeed(scene.send.enqueue())
    handler = scene.send.using(after=work, when="failed").enqueue()
    children = [scene.send.using(after=handler, when=when).enqueue() for when in When]
    of_both = scene.send.using(after=[work, handler]).enqueue()
    settle(scene)
    assert [job.state for job in children] == ["deleted", "deleted", "enqueued"]
    assert of_both.state == "enqueued"


def test_a_job_whose_parent_failed_releases_its_unique_key(scene):
    parent, keyed = scene.send.enqueue(), scene.send.using(unique="key")
    child = scene.send.using(unique="key", after=parent).enqueue()
    settle(scene)
    assert keyed.enqueue() == child
    scene.fail(parent)
    settle(scene)
    same_key = keyed.enqueue()
    scene.admin.requeue([parent.id])
    scene.succeed(parent)
    settle(scene)
    assert (same_key.duplicate, same_key.state, child.state) == (False, "enqueued", "enqueued")


def test_a_child_waits_for_a_parent_that_is_requeued_along_with_a_failed_one(scene):
    done, failed = scene.succeed(scene.send.enqueue()), scene.failed()
    child = scene.send.using(after=[done, failed], when="succeeded").enqueue()
    settle(scene)
    scene.admin.requeue([done.id], state="succeeded")
    scene.admin.requeue([failed.id])
    scene.succeed(failed)
    settle(scene)
    assert child.state == "awaiting"
    scene.succeed(done)
    settle(scene)
    assert child.state == "enqueued"


def test_a_child_is_not_released_on_a_partial_read_of_its_parents(scene, monkeypatch):
    failed, done = scene.failed(), scene.succeed(scene.send.enqueue())
    other = scene.succeed(scene.send.enqueue())
    child = scene.send.using(after=[failed, other, done]).enqueue()
    settle(scene)
    scene.admin.requeue([other.id, done.id], state="succeeded")
    scene.admin.requeue([failed.id])
    scene.succeed(failed)
    scene.succeed(other)
    monkeypatch.setattr(continuations, "_PER_STEP", 1)
    settle(scene)
    assert child.state == "awaiting"


def test_requeueing_the_head_of_a_chain_holds_up_no_other_continuation(scene):
    first, other = scene.failed(), scene.send.enqueue()
    chain(scene, first, 5)
    child = scene.send.using(after=other).enqueue()
    settle(scene)
    scene.admin.requeue([first.id])
    scene.succeed(other)
    with scene.writing() as tx:
        continuations.advance(tx)
    assert child.state == "enqueued"


def test_the_diagnosis_looks_past_a_parent_that_is_itself_blocked_by_a_failure(scene):
    in_vain = scene.send.using(after=scene.failed()).enqueue()
    failed, waiting = scene.failed(), scene.send.enqueue()
    child = scene.send.using(after=[in_vain, failed]).enqueue()
    handler = scene.send.using(after=[in_vain, waiting], when="finished").enqueue()
    settle(scene)
    for job, blocker in ((child, failed), (handler, waiting)):
        assert f"job {blocker.id} " in scene.admin.job(job.id).diagnosis.sentence
