"""Calls that would repeat or skip an effect. Each fails the job at once, and says why."""

import asyncio
from contextlib import suppress
from datetime import datetime

import pytest
from sqlalchemy import create_engine, orm, text

from stoker import Snooze, current_job
from stoker.worker.steps import fan_out, run


def catching(call, *arguments, kind=Exception):
    with suppress(kind):
        call(*arguments)


async def beside(job):
    await asyncio.gather(job.step_async("a", asyncio.sleep, 0.01), job.sleep_async("b", 1))


def snooze(after):
    raise Snooze(after)


MISTAKES = {
    "is used twice": lambda job, _: [job.step("a", int), job.sleep(" a", 1)],
    "must be a non-empty string": lambda job, _: job.step(int, "a"),
    "takes a function and then": lambda job, _: job.step("a", 0),
    "is async": lambda job, _: job.step("a", asyncio.sleep, 0),
    "The result, an object": lambda job, _: job.step("a", object),
    "limit is 1 MiB": lambda job, _: job.step("a", lambda: "x" * 2**21),
    "a generator": lambda job, _: job.step("a", lambda: (n for n in "ab")),
    "cannot be stored": lambda job, _: catching(job.step, "a", object),
    "caught the exception": lambda job, _: catching(job.sleep, "a", 1, kind=BaseException),
    "went on too early": lambda job, _: [
        catching(job.wait_for, "a", kind=BaseException),
        job.step("b", pytest.fail),
    ],
    'caught an error of "a"': lambda job, _: [catching(job.step, "a", len), job.sleep("b", 1)],
    "inside or beside": lambda job, _: job.step("a", job.sleep, "b", 1),
    'beside the step "a"': lambda job, _: beside(job),
    "must be a duration": lambda job, _: job.sleep("a", "soon"),
    "naive datetime": lambda job, _: job.wait_for("a", timeout=datetime(2030, 1, 1)),
    "Snooze's delay": lambda job, _: snooze("soon"),
    "outside a step": lambda job, child: [child.enqueue(), job.sleep("a", 1)],
    "enqueued child outside": lambda job, child: [
        child.app.admin.run_task("child"),
        job.sleep("a", 1),
    ],
    "needs a function with @app.task": lambda job, _: job.fan_out("a", int, [{}]),
    "takes a list": lambda job, child: job.fan_out("a", child, {"n": 1}),
    "at index 1": lambda job, child: job.fan_out("a", child, [{}, {"n": 1}]),
    "cannot have unique=": lambda job, child: job.fan_out("a", child.using(unique="k"), [{}]),
    "more than 5 children": lambda job, child: job.fan_out("a", child, iter(dict, None)),
    "stored 5 steps": lambda job, _: [job.step(str(n), int) for n in range(6)],
    "steps are more than": lambda job, _: [job.step(n, lambda: "x" * 600) for n in "ab"],
}


def test_each_mistake_fails_the_job_with_no_retry(app, jobs, monkeypatch):
    monkeypatch.setattr(fan_out, "MAX_CHILDREN", 5)
    monkeypatch.setattr(run, "MAX_STEPS", 5)
    monkeypatch.setattr(run, "MAX_STORED_BYTES", 1_000)
    child = app.task(lambda: None, name="child")
    mistake = app.task(lambda words: MISTAKES[words](current_job(), child), name="mistake")
    made = {words: mistake.enqueue(words) for words in MISTAKES}
    jobs.run(advance="1d")
    for words, job in made.items():
        info = app.admin.job(job.id)
        assert (info.state, info.failures, info.error.type) == ("failed", 1, "StepError"), words
        assert words in info.error.message
    assert app.admin.counts()["succeeded"] == 2


def test_what_only_looks_like_a_mistake_is_allowed(app, jobs):
    ran, child = [], app.task(lambda: None, name="child")

    @app.task
    def order():
        job = current_job()
        try:
            job.step("twice", len)
        except TypeError:
            job.step("twice", ran.append, "second try")
        try:
            job.sleep("nap", 1)
        finally:
            job.step("clean up", ran.append, f"cleaned up in run {job.run}")
        child.enqueue()

    job = order.enqueue()
    assert (len(jobs.run(advance=2)), job.state) == (3, "succeeded")
    assert ran == ["second try", "cleaned up in run 2"]


def test_a_run_that_has_ended_can_make_no_step(app, jobs):
    kept = []
    app.task(lambda: kept.append(current_job()) or kept[0].step("a", int), name="a").enqueue()
    jobs.run()
    with pytest.raises(Exception, match="has ended"):
        kept[0].step("b", pytest.fail)


def test_a_job_that_skips_its_wait_once_woken_may_enqueue(app, jobs):
    approved, child = [], app.task(lambda: None, name="child")

    @app.task
    def order():
        if not approved:
            current_job().wait_for("approval")
        child.enqueue()

    job, _ = order.enqueue(), jobs.run()
    approved.append(job.signal("approval"))
    assert (len(jobs.run()), job.state) == (2, "succeeded")


class Base(orm.DeclarativeBase): ...


class Payment(Base):
    __tablename__ = "payments"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)


def add_in_savepoint(session):
    with session.begin_nested():
        session.add(Payment())


@pytest.mark.parametrize(
    ("work", "then", "error"),
    [
        (lambda s: s.add(Payment()), "raises", "StepError"),
        (
            lambda s: s.execute(text("INSERT INTO payments VALUES (1)")).rowcount,
            "raises",
            "StepError",
        ),
        (add_in_savepoint, "raises", "StepError"),
        (lambda s: s.add(Payment()), "waits", None),
        (lambda s: [s.add(Payment()), s.commit()], "raises", "OSError"),
        (lambda s: s.scalar(text("SELECT 1")), "raises", "OSError"),
    ],
)
def test_a_hooks_rollback_of_a_stored_step_is_noticed(app, jobs, work, then, error):
    Base.metadata.create_all(engine := create_engine("sqlite://"))
    session = orm.Session(engine)

    @app.around_run
    def transaction():
        with session:
            yield
            session.commit()

    @app.task(retries=0)
    def order():
        current_job().step("pay", work, session)
        if then == "raises":
            raise OSError
        current_job().sleep("nap", 1)

    job, _ = order.enqueue(), jobs.run(advance=2)
    found = app.admin.job(job.id).error
    assert (found and found.type) == error
    engine.dispose()
