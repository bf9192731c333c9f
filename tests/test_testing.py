"""`stoker.testing`, as an app's own tests use it."""

import asyncio
import signal
from datetime import date, timedelta
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import create_engine, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

import stoker
from stoker import JobFailed, Stoker, WaitTimeout, current_job
from stoker.dashboard import User, create_dashboard

app = Stoker("postgres://127.0.0.1:1/production")


@app.task
def report(customer_id: int, month: date) -> int:
    notify.enqueue(customer_id)
    return month.month


@app.task(rate="1/h")
async def notify(customer_id: int) -> list:
    return current_job().parent_results


@app.task(retries=2, backoff=60)
def flaky():
    job = current_job()
    job.checkpoint((job.last_checkpoint or 0) + 1)
    raise ValueError(job.last_checkpoint)


@pytest.fixture
def jobs():
    with stoker.testing.isolated(app) as jobs:
        yield jobs
    assert app.settings.url.endswith("/production")


def test_calls_are_listed_and_then_run_with_all_that_they_enqueue(jobs):
    job = report.using(queue="reports").enqueue(42, date(2027, 3, 1))
    [call] = jobs.enqueued(report)
    assert (call.kwargs, call.queue) == ({"customer_id": 42, "month": date(2027, 3, 1)}, "reports")
    assert jobs.enqueued(notify) == []
    assert len(jobs.run()) == 2
    assert (job.wait(0), jobs.enqueued()) == (3, [])


def test_a_dashboard_made_earlier_acts_on_the_throwaway_database(sqlite_url):
    shop = Stoker(sqlite_url)
    task = shop.task(name="shop.nothing")(lambda: None)
    real = task.enqueue()
    with TestClient(create_dashboard(shop, authorize=lambda _: User("dana", "operator"))) as client:
        for _ in range(2):
            with stoker.testing.isolated(shop):
                job = task.enqueue()
                deleted = client.post("/api/jobs/delete", json={"ids": [job.id]}).json()
                assert (deleted["changed"], job.state) == ([real.id], "deleted")
        assert client.get(f"/api/jobs/{real.id}").json()["state"] == "enqueued"
    shop.close()


def test_a_block_leaves_no_file_open():
    def open_after(blocks):
        for _ in range(blocks):
            with stoker.testing.isolated(app) as jobs:
                notify.enqueue(1)
                jobs.run()
        return len(list(Path("/dev/fd").iterdir()))

    before = open_after(1)
    assert open_after(10) < before + 5


def test_time_moves_only_when_told_to(jobs):
    job = flaky.using(delay=30).enqueue()
    assert jobs.run() == []
    assert jobs.run(advance=100) == [job, job]
    assert jobs.run(advance=timedelta(minutes=1)) == [job]
    with pytest.raises(JobFailed, match="ValueError: 3"):
        job.wait(0)


def test_limits_batches_and_continuations_apply(jobs):
    with app.batch("one") as batch:
        notify.using(batch=batch).enqueue(1)
    child = notify.using(after=batch).enqueue(2)
    assert len(jobs.run()) == 1
    assert jobs.run(advance="2h") == [child]
    assert child.wait(0) == [[]]


def test_schedules_fire_as_time_passes(sqlite_url):
    ticking = Stoker(sqlite_url)
    ticking.recurring("tick", ticking.task(name="tick")(lambda: None), every=600)
    with stoker.testing.isolated(ticking) as jobs:
        assert len(jobs.run(advance=3600)) == 6


def test_any_session_is_taken_and_its_rollback_honoured(jobs):
    with Session(create_engine("sqlite://")) as session:
        session.execute(text("CREATE TABLE orders (id)"))
        notify.using(session=session).enqueue(1)
        session.commit()
        notify.using(session=session).enqueue(2)
        savepoint = session.begin_nested()
        notify.using(session=session).enqueue(3)
        savepoint.rollback()
        assert [call.kwargs["customer_id"] for call in jobs.enqueued()] == [1, 2]
        with app.batch("undone", session=session) as batch:
            notify.using(batch=batch).enqueue(4)
    assert [call.kwargs["customer_id"] for call in jobs.enqueued()] == [1]


def test_a_long_lived_connection_undoes_only_its_own_part_and_gathers_no_listeners(jobs):
    with create_engine("sqlite://").connect() as connection:
        enqueue = notify.using(session=connection).enqueue
        for number in range(5):
            enqueue(number)
            connection.commit()
        outer = connection.begin_nested()
        with connection.begin_nested():
            enqueue(5)
        assert len(jobs.enqueued()) == 6
        outer.rollback()
        enqueue(6)
        connection.commit()
        assert len(connection.dispatch.commit) == 1
    assert [call.kwargs["customer_id"] for call in jobs.enqueued()] == [0, 1, 2, 3, 4, 6]


def test_it_works_inside_an_event_loop_and_starts_no_server(jobs):
    async def main():
        engine = create_async_engine("sqlite+aiosqlite://")
        async with app.lifespan(), AsyncSession(engine) as session:
            await notify.using(session=session).enqueue_async(1)
            await session.rollback()
            job = await notify.using(session=session).enqueue_async(2)
            await session.commit()
            ran = jobs.run()
        await engine.dispose()
        return ran == [job]

    assert asyncio.run(main())


def test_tasks_and_schedules_defined_inside_the_block_run_too(sqlite_url):
    late = Stoker(sqlite_url)
    with stoker.testing.isolated(late) as jobs:
        task = late.task(name="late")(lambda: None)
        late.recurring("late", task, every=600)
        job = task.enqueue()
        assert jobs.run() == [job]
        assert len(jobs.run(advance=601)) == 1


def test_a_retry_survives_due_times_that_are_missed_and_skipped(sqlite_url):
    app = Stoker(sqlite_url)
    task = app.task(name="fails", backoff="1d")(lambda: 1 / 0)
    app.recurring("hourly", task, every="1h", missed="skip")
    with stoker.testing.isolated(app) as jobs:
        [job] = jobs.run(advance="61m")
        app.database.dialect.skew += 5400  # an outage across the next due time
        assert (jobs.run(), job.state) == ([], "scheduled")
        assert len(jobs.run(advance="1h")) == 1
        assert job.state == "deleted"


def test_ctrl_c_during_a_job_reaches_the_test():
    own = Stoker("postgres://127.0.0.1:1/production")
    interrupted = own.task(name="interrupted")(lambda: signal.raise_signal(signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with stoker.testing.isolated(own) as jobs, pytest.raises(KeyboardInterrupt):
            interrupted.enqueue()
            jobs.run()
    finally:
        signal.signal(signal.SIGINT, previous)


def test_a_hook_that_does_not_yield_is_named():
    own = Stoker("postgres://127.0.0.1:1/production")
    task = own.task(name="nothing", retries=0)(lambda: None)

    @own.around_run
    def timed(job): ...

    with stoker.testing.isolated(own) as jobs, pytest.raises(JobFailed, match="timed must yield"):
        job = task.enqueue()
        jobs.run()
        job.wait()


def test_a_due_job_runs_behind_more_blocked_keys_than_one_claim_checks(sqlite_url, monkeypatch):
    def function(user: int): ...

    monkeypatch.setattr("stoker.server.claiming.key_search._KEYS", 10)
    shop = Stoker(sqlite_url)
    task = shop.task(name="shop.hourly", rate="1/h", limit_key="{user}")(function)
    with stoker.testing.isolated(shop) as jobs:
        task.enqueue_many({"user": user} for user in range(30))
        assert len(jobs.run()) == 30
        task.enqueue_many({"user": user} for user in [*range(30), 99])
        assert len(jobs.run()) == 1


@pytest.mark.parametrize("timeout", [None, 0, "1h"])
def test_waiting_for_a_job_that_will_be_retried_raises_its_error_at_once(jobs, timeout):
    job = flaky.enqueue()
    jobs.run()
    for wait in (job.wait, lambda timeout: asyncio.run(job.wait_async(timeout))):
        with pytest.raises(JobFailed, match=r"failed: ValueError: 1\n\[retrying\]") as raised:
            wait(timeout)
        error = raised.value
        assert (error.job_id, error.state, error.error.type) == (job.id, "scheduled", "ValueError")
        assert isinstance(error, TimeoutError)
        assert "in flaky" in error.__notes__[0]


def test_waiting_for_any_other_unfinished_job_raises_its_diagnosis_at_once(jobs):
    notify.enqueue(0)
    limited, later = notify.enqueue(1), flaky.using(delay="2h").enqueue()
    child = notify.using(after=later).enqueue(2)
    jobs.run(advance=60)
    new = flaky.enqueue()
    codes = []
    for job in (limited, later, child, new):
        with pytest.raises(WaitTimeout, match=r"only jobs\.run\(\) runs jobs") as raised:
            job.wait()
        assert not isinstance(raised.value, JobFailed)
        codes.append(raised.value.diagnosis.code)
    assert codes == ["limited", "scheduled", "awaiting", "in_line"]
