"""What a job remembers between its runs."""

import asyncio
import threading
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, SecretStr
from sqlalchemy import create_engine

from stoker import ChildFailed, Fail, Job, SignalRefused, Snooze, StepError, current_job


class Charge(BaseModel):
    at: datetime
    amount: Decimal
    card: SecretStr


def charge() -> Charge:
    return Charge(at=datetime.now(UTC), amount=Decimal("1.10"), card=SecretStr("4242-4242"))


def pair(second) -> tuple[int, set[UUID]]:
    return 1, {second}


class Bank:
    def balance(self) -> Decimal:
        return Decimal("2.50")


@pytest.mark.parametrize("is_async", [False, True])
def test_an_order_goes_through_each_kind_of_wait(app, jobs, is_async):
    charged, ended = [], []

    @app.task
    def label(parcel: int) -> Decimal:
        return Decimal(parcel)

    calls = [{"parcel": n} for n in range(3)]

    def plain():
        job = current_job()
        try:
            job.step("charge", charged.append, job.attempt)
            job.sleep("cool-off", "1h")
            return [job.wait_for("approval", timeout="3d"), job.fan_out("labels", label, calls)]
        finally:
            ended.append(job.run)

    async def awaiting():
        job = current_job()
        try:
            await job.step_async("charge", charged.append, job.attempt)
            await job.sleep_async("cool-off", "1h")
            answer = await job.wait_for_async("approval", timeout="3d")
            return [answer, await job.fan_out_async("labels", label, calls)]
        finally:
            ended.append(job.run)

    job = app.task(awaiting if is_async else plain, rescues=0).enqueue()
    assert (jobs.run(advance="59m"), job.state) == ([job], "scheduled")
    assert (jobs.run(advance="2m"), job.state) == ([job], "awaiting")
    if is_async:
        asyncio.run(job.signal_async(" Approval", {"by": "ops"}))
    else:
        job.signal(" Approval", {"by": "ops"})
    assert len(jobs.run()) == 5
    assert job.wait() == [{"by": "ops"}, ["0", "1", "2"]]
    assert (charged, ended, app.admin.job(job.id).failures) == ([1], [1, 2, 3, 4], 0)


def test_a_value_is_the_same_in_the_first_run_and_in_the_next(app, jobs):
    seen = []

    @app.task
    def noop(): ...

    @app.task
    def remember():
        step = current_job().step
        seen.append(
            [
                step("model", charge),
                step("partial", partial(pair, uuid4())),
                step("method", Bank().balance),
                step("class", Decimal, "0.10"),
                step("id", uuid4),
                step("now", datetime.now, UTC),
                step("untyped", lambda: (1, {"type": "Job", "$secret": 2})),
                step("nothing", print),
                step("job", noop.enqueue),
                step("jobs", noop.enqueue_many, [{}, {}]),
            ]
        )
        current_job().sleep("again", 1)

    remember.enqueue()
    assert len(jobs.run(advance=2)) == 5
    kinds = [Charge, tuple, Decimal, Decimal, UUID, datetime, list, type(None), Job, list]
    assert seen[0] == seen[1]
    assert list(map(type, seen[1])) == kinds
    assert seen[1][0].card.get_secret_value() == "4242-4242"


def test_a_step_that_raises_runs_again_with_the_same_key_and_earlier_ones_do_not(app, jobs):
    keys = []

    def pay(name):
        keys.append((name, current_job().idempotency_key))
        if name == "b" and current_job().attempt == 1:
            raise ConnectionError

    @app.task(backoff=1)
    def order():
        for name in "ab":
            current_job().step(name, pay, name)

    first, _ = order.enqueue(), jobs.run(advance=2)
    assert [name for name, _ in keys] == ["a", "b", "b"]
    assert keys[0][1] != keys[1][1] == keys[2][1]

    order.enqueue()
    app.admin.requeue([first.id], "succeeded")
    jobs.run(advance=2)
    assert (len(keys), len(set(keys))) == (9, 6)


def test_a_thread_of_a_step_gets_the_key_of_that_step(app, jobs):
    def on_thread():
        job, found = current_job(), []
        thread = threading.Thread(target=lambda: found.append(job.idempotency_key))
        thread.start()
        thread.join()
        return found == [job.idempotency_key]

    job = app.task(lambda: current_job().step("a", on_thread), name="keyed").enqueue()
    jobs.run()
    assert job.wait() is True


def test_a_deploy_may_add_and_move_calls(app, jobs):
    names, ran = ["a", "b"], []

    @app.task
    def order():
        for name in names:
            current_job().step(name, ran.append, name)
        current_job().sleep("pause", datetime.now(UTC) + timedelta(hours=1))

    job, _ = order.enqueue(), jobs.run()
    names[:] = ["new", "b", "a"]
    jobs.run(advance="61m")
    assert (job.state, ran) == ("succeeded", ["a", "b", "new"])


def test_a_signal_is_kept_until_it_is_asked_for_and_is_never_replaced(app, jobs):
    job = app.task(lambda: current_job().wait_for("paid"), name="order").enqueue()
    job.signal("paid", 5)
    job.signal("paid", 5)
    with pytest.raises(SignalRefused, match="another value"):
        job.signal("paid", 6)
    assert (jobs.run(), job.wait()) == ([job], 5)
    with pytest.raises(SignalRefused, match="is succeeded"):
        job.signal("other")


def test_a_rollback_takes_back_a_signal(app, jobs):
    order = app.task(lambda: [current_job().wait_for(name) for name in "ab"], name="order")
    job, _ = order.enqueue(), jobs.run()
    with closing(create_engine("sqlite://").connect()) as connection:
        for name in "ab":
            job.signal(name, "it's: undone", session=connection)
        connection.rollback()
        assert (job.state, jobs.run()) == ("awaiting", [])
        for name in "ab":
            job.signal(name, name, session=connection)
        connection.commit()
    assert (jobs.run(), job.wait()) == ([job], ["a", "b"])


def test_a_signal_that_comes_while_the_run_is_ending_wakes_the_job(app, jobs):
    @app.task
    def order():
        try:
            return current_job().wait_for("paid")
        finally:
            app.job(current_job().id).signal("paid", 5)

    job = order.enqueue()
    assert (jobs.run(), job.wait()) == ([job, job], 5)


def test_a_timeout_is_replayed_and_a_later_signal_is_refused(app, jobs):
    @app.task
    def order():
        with suppress(TimeoutError):
            return current_job().wait_for("approval", timeout="1d")
        current_job().sleep("remind", "1d")
        return current_job().wait_for("escalation", timeout="1d")

    job = order.enqueue()
    jobs.run(advance="25h")
    with pytest.raises(SignalRefused, match="time ran out"):
        job.signal("approval")
    assert len(jobs.run(advance="9d")) == 2
    assert str(app.admin.job(job.id).error).startswith(
        'SignalTimeoutError: The signal "escalation"'
    )


def test_requeue_runs_only_the_children_that_did_not_succeed(app, jobs):
    broken, ran = {1}, []

    @app.task
    def child(n: int) -> int | None:
        ran.append(n)
        if n in broken:
            raise Fail("No stock")
        return n or None

    @app.task
    def parent():
        later = child.using(delay=10)
        return current_job().fan_out("parts", later, ({"n": n} for n in range(4)))

    job, _ = parent.enqueue(), jobs.run()
    jobs.enqueued(child)[2].job.cancel()
    jobs.run(advance="1h")
    error = app.admin.job(job.id).error
    assert (job.state, error.type) == ("failed", ChildFailed.__name__)
    assert "2 of 4 children" in error.message
    assert "Fail: No stock" in error.message

    broken.clear()
    app.admin.requeue([job.id])
    jobs.run()
    assert (job.wait(), ran) == ([None, 1, 2, 3], [0, 1, 3, 1, 2])


def test_results_stay_the_same_whatever_becomes_of_the_children(app, jobs):
    child = app.task(lambda: "first\nline", name="child")

    @app.task
    def parent():
        results = [current_job().fan_out(str(n), child, [{}] * n) for n in range(3)]
        current_job().sleep("later", 60)
        return results

    job = parent.enqueue()
    app.admin.delete([each.id for each in jobs.run() if each != job])
    jobs.run(advance=61)
    assert job.wait() == [[], ["first\nline"], ["first\nline"] * 2]


def test_a_snooze_uses_no_retry_and_keeps_earlier_steps(app, jobs):
    polls = []

    def poll():
        polls.append(current_job().attempt)
        if len(polls) < 6:
            raise Snooze("30s")

    @app.task(rescues=0)
    def order():
        current_job().step("first", polls.append, 0)
        current_job().step("poll", poll)

    job = order.enqueue()
    assert len(jobs.run(advance=119)) == 4
    assert (jobs.run(advance=2), job.state, polls) == ([job], "succeeded", [0, 1, 1, 1, 1, 1])


def test_a_waiting_job_frees_its_slot_and_keeps_its_unique_key(app, jobs):
    nap = app.task(lambda: current_job().sleep("nap", 60), name="nap", concurrency=1)
    keyed = nap.using(unique="k", unique_until="finished")
    first, second = keyed.enqueue(), nap.enqueue()
    assert jobs.run() == [first, second]
    assert keyed.enqueue() == first


def test_a_schedule_skips_while_its_job_waits_or_has_steps_to_resume(app, jobs):
    @app.task(backoff="5h")
    def report():
        current_job().step("start", int)
        if current_job().attempt == 1:
            raise OSError
        current_job().sleep("later", "5h")

    app.recurring("report", report, every="1h")
    assert len(set(jobs.run(advance="10h"))) == 1


def test_steps_beside_one_that_raises_are_stored_before_the_hooks_end(app, jobs):
    ran = []

    @app.around_run
    def hook(_job):
        with ExitStack() as stack:
            stack.callback(ran.append, "end")
            yield

    async def work(name):
        while name == "slow" and not ran:
            await asyncio.sleep(0.02)
        ran.append(name)
        assert name == "slow" or current_job().attempt > 1

    @app.task(backoff=0)
    async def both():
        await asyncio.gather(*(current_job().step_async(n, work, n) for n in ("slow", "flaky")))

    job, _ = both.enqueue(), jobs.run()
    assert (job.state, ran) == ("succeeded", ["flaky", "slow", "end", "flaky", "end"])


def test_a_task_group_does_not_cancel_the_record_of_a_step_that_has_run(app, jobs):
    ran = []

    def work(n):
        ran.append(n)
        assert n < 30 or current_job().attempt > 1

    @app.task(backoff=0)
    async def group():
        async with asyncio.TaskGroup() as tasks:
            for n in range(31):
                tasks.create_task(current_job().step_async(str(n), work, n))

    job, _ = group.enqueue(), jobs.run()
    assert (job.state, sorted(ran)) == ("succeeded", [*range(31), 30])


@pytest.mark.parametrize("is_async", [False, True])
def test_hooks_see_a_wait_as_a_return_and_may_enqueue(app, jobs, is_async):
    endings, note = [], app.task(lambda: None, name="note")

    @app.around_run
    def transaction(job):
        if job.task != "note":
            note.enqueue()
        yield
        endings.append(job.task)

    def plain():
        if current_job().run == 1:
            raise Snooze(1)
        current_job().sleep("nap", 1)

    async def grouped():
        async with asyncio.TaskGroup() as group:
            group.create_task(asyncio.to_thread(plain))

    job = app.task(grouped if is_async else plain, name="order").enqueue()
    jobs.run(advance=5)
    assert (job.state, sorted(endings)) == ("succeeded", ["note"] * 3 + ["order"] * 3)


def test_a_task_that_is_called_directly_runs_its_steps():
    job = current_job()
    job.sleep("nap", "1h")
    assert job.step("add", sum, [1, 2]) == asyncio.run(job.step_async("add", sum, [3])) == 3
    with pytest.raises(StepError, match="needs a job"):
        job.wait_for("approval")
