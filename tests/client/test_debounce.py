from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import create_engine

from stoker import ArgumentError, Stoker
from stoker.admin.enqueuing import Enqueuing, NamedCall
from stoker.errors import NotFound
from stoker.testing import isolated
from tests.support.claiming import Claims
from tests.support.machine import until


def age(scene, job, seconds):
    info = scene.admin.job(job.id)
    created, due = (each.timestamp() - seconds for each in (info.created_at, info.due_at))
    scene.overwrite(job, created_at=created, due_at=due, listed_at=due)


def test_the_newest_call_wins_whole(scene):
    @scene.app.task(concurrency=1, limit_key="{n}", fair_key="{n}")
    def task(n: int, text: str = ""): ...

    keyed = task.using(unique="k", debounce=60)
    options = {"queue": "a", "priority": 3, "timeout": 5, "expires": "1h", "meta": {"x": 1}}
    first = keyed.using(**options).enqueue(n=1, text="long" * 500)
    age(scene, first, 50)
    second = keyed.enqueue(n=2)
    assert (second, first.duplicate, second.duplicate) == (first, False, True)
    info = scene.admin.job(first.id)
    assert (info.queue, info.priority, info.timeout, info.expires_at) == ("default", 0, None, None)
    assert (info.limit_key, info.fair_key, info.meta) == ("2", "2", {})
    assert (info.due_at - info.created_at).total_seconds() >= 110
    assert "debounced" in info.diagnosis.sentence
    listed = scene.admin.jobs("scheduled", "queue:default")
    assert (listed.total, listed.items[0].args) == (1, info.args)

    # Calls that keep changing its limit key must not keep it out of line.
    age(scene, first, 600)
    assert [keyed.enqueue(n=n).duplicate for n in (2, 3)] == [True, False]
    assert first.state == "enqueued"


def test_a_due_job_is_pushed_back_until_its_longest_delay(scene):
    keyed = scene.send.using(unique="k", debounce=1000, debounce_max=3000)
    job = keyed.enqueue(n=1)
    age(scene, job, 2500)
    scene.maintenance()
    assert (job.state, keyed.enqueue(n=2).state) == ("enqueued", "scheduled")
    info = scene.admin.job(job.id)
    assert (info.due_at - info.created_at).total_seconds() == pytest.approx(3000, abs=0.01)
    age(scene, job, 2000)
    due_at = scene.admin.job(job.id).due_at
    assert keyed.enqueue(n=3).state == "enqueued"
    assert scene.admin.job(job.id).due_at == due_at
    assert '"n":3' in scene.start(job).args
    assert not keyed.enqueue(n=4).duplicate


def test_a_job_with_a_past_keeps_its_arguments(scene):
    failed = scene.fail(scene.send.using(unique="ran").enqueue(n=1))
    scene.admin.requeue([failed.id])
    scene.send.using(unique="child", after=failed).enqueue(n=1)
    for key in ("ran", "child"):
        assert not scene.send.using(unique=key, debounce=9).enqueue(n=2).duplicate
    scene.send.using(unique="held", unique_until="finished").enqueue()
    with pytest.raises(ArgumentError, match="until it has finished"):
        scene.send.using(unique="held", debounce=9).enqueue()


def test_callers_that_race_with_claims_never_lose_their_arguments(scene):
    keyed, claims = scene.send.using(unique="k", debounce=0.001, debounce_max=0.001), Claims(scene)
    with ThreadPoolExecutor(8) as callers:
        crowd = scene.send.using(unique="crowd", debounce=600)
        jobs = list(callers.map(lambda n: crowd.enqueue(n=n), range(16)))
        assert (len(set(jobs)), sum(not job.duplicate for job in jobs)) == (1, 1)
        calls = callers.submit(lambda: {keyed.enqueue(n=n).id: f'"n":{n}}}' for n in range(30)})
        claimed = {}

        def has_claimed_all():
            scene.maintenance()
            claimed.update({run.job_id: run.args for run in claims.claim().runs})
            return calls.done() and claimed.keys() == calls.result().keys()

        until(has_claimed_all)
    assert all(newest in claimed[job_id] for job_id, newest in calls.result().items())


def test_a_rollback_undoes_the_call(scene):
    keyed = scene.send.using(unique="k", debounce=60)
    job = keyed.enqueue(n=1)
    before = scene.admin.job(job.id)
    engine = create_engine(scene.app.settings.url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.connect() as connection:
        assert keyed.using(session=connection).enqueue(n=2) == job
    engine.dispose()
    after = scene.admin.job(job.id)
    assert (after.args, after.due_at) == (before.args, before.due_at)


def test_a_request_merges_its_calls_and_takes_the_job_from_another_token(scene):
    scene.server()
    one, two = Enqueuing(scene.admin, "one"), Enqueuing(scene.admin, "two")

    def call(n, key="k"):
        return NamedCall("report", {"customer_id": n}, {"unique": key, "debounce": "1m"})

    first = one.enqueue(call(1))
    added = two.enqueue_many([call(2), call(3, "other"), call(4), call(5, "other")])
    assert [each.duplicate for each in added] == [True, False, True, True]
    assert [scene.admin.job(each.id).args["customer_id"] for each in added] == [4, 5, 4, 5]
    assert two.outcome(first.id).state == "scheduled"
    with pytest.raises(NotFound):
        one.outcome(first.id)


def test_isolated_runs_a_steady_stream_after_ten_times_the_debounce():
    app, ran = Stoker(), []
    keyed = app.task(name="t")(lambda n: ran.append(n)).using(unique="k", debounce=1000)
    with isolated(app) as jobs, closing(create_engine("sqlite://").connect()) as connection:
        keyed.enqueue("kept")
        for n in range(2):
            keyed.using(session=connection).enqueue(n)
        connection.rollback()
        assert [call.kwargs for call in jobs.enqueued()] == [{"n": "kept"}]
        for n in range(17):
            keyed.enqueue(n)
            jobs.run(advance=700)
        jobs.run(advance=1000)
    assert ran == [14, 16]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"debounce": 1}, "give unique"),
        ({"unique": 1, "debounce": 1, "unique_until": " Finished"}, "would be lost"),
        ({"unique": 1, "debounce": 1, "delay": 1}, "debounce or delay"),
        ({"unique": 1, "debounce": 1, "after": 1}, "debounce or after"),
        ({"unique": 1, "debounce": 0}, "more than 0"),
        ({"unique": 1, "debounce": 5, "debounce_max": 1}, "at least"),
        ({"unique": 1, "debounce_max": 1}, "needs debounce"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ArgumentError, match=message):
        Stoker().task_named("t").using(**options)
