import pytest

from stoker import ConfigurationError, Fail, Stoker
from stoker.storage.maintenance import retention
from stoker.storage.queue import outcomes
from stoker.testing import isolated
from stoker.values.runs import Outcome
from stoker.values.states import State
from tests.support.scene import BOOM


@pytest.fixture
def charge(scene):
    @scene.app.task(name="mark", queue="ops", priority=4, concurrency=1, limit_key="{kind}{job_id}")
    def mark(job_id: int, kind: str = "k"): ...

    return scene.task("charge", on_failure=mark)


def handled(scene):
    return sorted(scene.admin.job(job_id).args["job_id"] for job_id in scene.found("task:mark"))


def test_each_last_failure_enqueues_one_handler_and_nothing_else_does(scene, charge):
    raised, discarded, stopped, lost, retried, deleted = charge.enqueue_many([{}] * 6)
    run = scene.start(raised)
    for _ in range(2):
        scene.finish(run, Outcome.FAILED, error=BOOM)
    scene.finish(scene.start(discarded), Outcome.FAILED, error=BOOM, discard=True)
    run = scene.start(stopped)
    scene.overwrite(stopped, rescues=0)
    scene.finish(run, Outcome.RELEASED, note="Its server stopped")
    for _ in range(4):
        late = scene.lose(lost)
    late.started_at += 1
    scene.finish(late, Outcome.FAILED, error=BOOM)
    scene.fail(retried, retry_in=60)
    run = scene.start(deleted)
    scene.admin.delete([deleted.id])
    scene.finish(run, Outcome.FAILED, error=BOOM)
    scene.admin.delete([raised.id])
    scene.admin.restore([raised.id, discarded.id])
    scene.failed()
    expected = [raised.id, discarded.id, stopped.id, lost.id]
    assert handled(scene) == expected

    scene.admin.requeue([raised.id])
    scene.fail(raised)
    assert handled(scene) == [raised.id, *expected]


def test_handlers_of_one_write_get_their_own_options_and_keep_the_failed_jobs(scene, charge):
    failed = charge.enqueue_many([{}] * 3)
    runs = [scene.start(job) for job in failed]
    with scene.writing() as tx:
        for run in runs:
            run.outcome, run.error, run.finished_at = Outcome.FAILED, BOOM, tx.now
        outcomes.record(tx, runs)
    for job in failed:
        info = scene.admin.job(job.id)
        handler = scene.admin.job(info.children[0].id)
        assert f"job {handler.id} (mark)" in info.history[-1].message
        assert info.children[0].when == "failed"
        assert (handler.state, handler.queue, handler.priority) == ("enqueued", "ops", 4)
        assert (handler.args, handler.limit_key) == ({"job_id": job.id}, f"k{job.id}")

    scene.succeed(handler)
    with scene.writing() as tx:
        old = retention.expired_jobs(tx, State.FAILED, -60, retention.START)
        retention.remove_jobs(tx, State.FAILED, old)
    assert sorted(scene.found("task:charge")) == [job.id for job in failed[:2]]


def test_handler_reads_the_error_the_arguments_and_the_meta(sqlite_url):
    app, seen = Stoker(sqlite_url), []
    with isolated(app) as jobs:

        @app.task(on_failure="mark")
        def charge(order_id: int):
            raise Fail("declined")

        @app.task(name="mark")
        async def mark(job_id: int):
            failed = app.admin.job(job_id)
            seen.append((failed.args, failed.error.message))

        charge.enqueue(7)
        jobs.run()
    assert seen == [({"order_id": 7}, "declined")]


def test_handler_that_could_not_work_is_refused(sqlite_url):
    app = Stoker(sqlite_url)

    def anything(**arguments): ...
    def by_text(job_id: str): ...
    def needs_more(job_id: int, error: str): ...

    with pytest.raises(ConfigurationError, match="a -> a"):
        app.task(name="a", on_failure="a")(anything)
    app.task(name="a", on_failure="b")(anything)
    with pytest.raises(ConfigurationError, match="b -> a -> b"):
        app.task(name="b", on_failure="a")(anything)
    for handler in map(app.task, (by_text, needs_more)):
        with pytest.raises(ConfigurationError, match="called with job_id="):
            app.task(name="c", on_failure=handler)(anything)
    with pytest.raises(ConfigurationError, match="names b, which is not a task"), isolated(app):
        pass
