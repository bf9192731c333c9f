import time
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest

from stoker import ArgumentError, JobFailed, Snooze, Stoker, current_job
from stoker.admin.enqueuing import Enqueuing, NamedCall
from stoker.server.pool.dispatcher import Dispatcher
from stoker.storage.queue import expiry
from stoker.testing import isolated
from stoker.values.runs import Outcome
from tests.support.claiming import Claims

PAST = datetime(2020, 1, 1, tzinfo=UTC)


def expire(scene):
    with scene.writing(ago=-7200) as tx:
        expiry.delete_expired(tx)


def test_no_claim_takes_it_and_only_requeue_runs_it(scene):
    late, timely = (scene.send.using(expires=each).enqueue() for each in (PAST, "1h"))
    claims = Claims(scene)
    assert "will delete it" in scene.admin.job(late.id).diagnosis.sentence
    (run,) = claims.claim().runs
    assert run.job_id == timely.id
    assert run.expires_at == pytest.approx(time.monotonic() + 3600, abs=60)
    expire(scene)
    assert (late.state, timely.state) == ("deleted", "processing")
    assert "expired. It had not started by 2020" in scene.admin.job(late.id).history[-1].message
    with pytest.raises(JobFailed, match="was deleted: Expired: It had not started by 2020"):
        late.wait()
    assert (scene.found("error:Expired"), scene.admin.failure_groups()) == ([late.id], [])
    assert "expired" in scene.admin.restore([late.id]).skipped[0].reason
    scene.admin.requeue([late.id])
    assert (claims.ids(), scene.admin.job(late.id).error) == ([late.id], None)


def test_only_a_real_start_or_a_requeue_ends_the_expiry(scene):
    unstarted, retried, rescued, requeued, by_old_server = jobs = [
        scene.send.using(expires="1h").enqueue() for _ in range(5)
    ]
    scene.finish(scene.start(unstarted), Outcome.UNSTARTED)
    for job in (retried, by_old_server):
        scene.fail(job, retry_in=60)
    scene.lose(rescued)
    scene.admin.delete([requeued.id])
    scene.admin.requeue([requeued.id])
    assert [job for job in jobs if scene.admin.job(job.id).expires_at] == [unstarted]
    scene.overwrite(by_old_server, expires_at=1)
    expire(scene)
    assert [job for job in jobs if job.state == "deleted"] == [unstarted]
    assert scene.admin.job(by_old_server.id).expires_at is None


def test_an_overloaded_lane_gets_a_first_job_that_has_time_to_start(scene):
    with scene.writing() as tx:
        now = tx.now
    # The seconds that each has waited, and that it has left.
    times = [(60, 0), (60, 0.4), (60, 0.6), (1, 0.4)]
    jobs = scene.send.enqueue_many([{}] * 4)
    for job, (waited, left) in zip(jobs, times, strict=True):
        scene.overwrite(job, due_at=now - waited, expires_at=now + left)
    with scene.writing() as tx:
        expiry.delete_expired(tx.at(now))
    assert [job.state for job in jobs] == ["deleted", "deleted", "enqueued", "enqueued"]


def test_an_expired_job_is_no_duplicate(scene):
    scene.server()
    keyed = scene.report.using(unique="k", expires=PAST)
    by_name = NamedCall(
        "report", {"customer_id": 1}, {"unique": "k", "expires": "2020-01-01T00:00Z"}
    )
    made = [keyed.enqueue(1), keyed.enqueue(1), *Enqueuing(scene.admin).enqueue_many([by_name] * 2)]
    assert len({job.id for job in made}) == 4


def test_jobs_of_one_batch_expire_each_in_its_own_way(scene):
    with scene.app.batch("b") as batch:
        jobs = [scene.send.using(batch=batch, expires=each).enqueue() for each in (60, PAST, None)]
    first, second, third = (scene.admin.job(job.id) for job in jobs)
    assert (first.expires_at - first.created_at).total_seconds() == pytest.approx(60, abs=0.01)
    assert (second.expires_at, third.expires_at) == (PAST, None)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_prefetched_job_is_not_started_once_it_has_expired(scene):
    for seconds in (100, 200, None):
        scene.send.using(expires=seconds).enqueue()
    late, soon, plain = runs = Claims(scene).claim().runs
    for run in runs:
        run.cost = 0.001
    worker, recorder = Mock(jobs_left=9), Mock()
    pool = Mock(idle=lambda _: [worker], room=lambda: 1)
    dispatcher = Dispatcher(scene.app.settings, scene.app.registry.specs(), pool, recorder)
    dispatcher.add(runs, now=soon.expires_at)
    dispatcher.dispatch(now=late.expires_at)
    recorder.add.assert_called_once_with([late])
    assert worker.assign.call_args.args[1::2] == ([soon, plain], soon.expires_at)


def test_it_is_deleted_wherever_it_waits_and_its_relatives_see_that():
    app = Stoker()
    paused, other = (app.task(name=name)(lambda: None) for name in ("paused", "other"))
    expiring = paused.using(expires="5h")

    @app.task
    def parent():
        current_job().fan_out("all", expiring, [{}])

    @app.task
    def snoozes():
        raise Snooze("7h")

    with isolated(app) as jobs:
        first = expiring.enqueue()
        app.admin.pause_task("paused")
        with app.batch("b") as batch:
            tomorrow = datetime.now(UTC) + timedelta(days=1)
            late = other.using(expires="5h", at=tomorrow, batch=batch).enqueue()
        child = other.using(expires="1h", after=first).enqueue()
        cleanup = other.using(after=[batch, first], when="finished").enqueue()
        fan_out, started = parent.enqueue(), snoozes.using(expires="1h").enqueue()
        assert "before it is due" in app.admin.job(late.id).diagnosis.sentence
        jobs.run(advance="4h")
        assert (first.state, child.state) == ("enqueued", "deleted")
        assert started in jobs.run(advance="4h")
        assert [job.state for job in (first, late, cleanup)] == ["deleted", "deleted", "succeeded"]
        with pytest.raises(JobFailed, match="was deleted"):
            fan_out.wait()


@pytest.mark.parametrize("value", [0, -1, "soon", True, datetime(2030, 1, 1)])
def test_a_bad_value_is_refused(value):
    with pytest.raises(ArgumentError, match="expires"):
        Stoker().task_named("t").using(expires=value)


@pytest.mark.parametrize("wait", [{"delay": "1h"}, {"delay": 300}, {"debounce": "1h", "unique": 7}])
def test_a_job_that_would_expire_during_its_delay_is_refused(wait):
    task = Stoker().task_named("t")
    with pytest.raises(ArgumentError, match="would never run"):
        task.using(expires="5m", **wait)
    task.using(expires="65m", **wait)
