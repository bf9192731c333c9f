import asyncio
from datetime import date

import pytest

from stoker import ArgumentError, JobFailed, NotFound
from tests.support.machine import until

pytestmark = pytest.mark.slow

SERVERS = 2
TASKS = """
@app.task
def day(number: int) -> date:
    return date(2027, 1, number)

@app.task
def gather() -> str:
    return " ".join(map(repr, current_job().parent_results))

@app.task(retries=0)
def fragile(name: str):
    if not (HERE / f"{name}.open").exists():
        raise ValueError

@app.task
def note(name: str):
    mark(name)

@app.task
def nothing(): pass
"""


def test_a_child_gets_its_parents_typed_results_in_the_order_given(tasks):
    first, second = tasks.day.using(delay=0.2).enqueue(1), tasks.day.enqueue(2)
    child = tasks.gather.using(after=(job for job in (second, first.id))).enqueue()
    assert child.wait(30) == f"{date(2027, 1, 2)!r} {date(2027, 1, 1)!r}"


def test_children_attached_while_their_parents_finish_all_run(tasks, admin):
    children = [tasks.nothing.using(after=tasks.nothing.enqueue()).enqueue() for _ in range(1000)]
    for child in children:
        child.wait(60)
    assert all(child.state == "succeeded" for child in children[::50])


def test_each_kind_of_child_runs_once_as_a_parent_fails_and_then_succeeds(served, tasks, admin):
    parent = tasks.fragile.using(delay=0.2).enqueue("mended")
    children = {
        when: tasks.note.using(after=parent, when=when.title()).enqueue(when)
        for when in ("succeeded", "failed", "finished")
    }
    children["failed"].wait(30)
    children["finished"].wait(30)
    assert admin.job(children["succeeded"].id).diagnosis.code == "parent_failed"
    served.release("mended")
    admin.requeue([parent.id])
    children["succeeded"].wait(30)
    assert [len(served.marks(when)) for when in children] == [1, 1, 1]


def test_a_failure_handler_that_is_not_needed_is_deleted(tasks, admin):
    handler = tasks.nothing.using(after=tasks.nothing.enqueue(), when="failed").enqueue()
    with pytest.raises(JobFailed, match="deleted"):
        handler.wait(30)
    assert "Not needed" in admin.job(handler.id).history[-1].message


def test_an_unknown_parent_is_refused(tasks, admin):
    before = sum(admin.counts().values())
    with pytest.raises(NotFound, match="job 987654321"):
        tasks.nothing.using(after=987654321).enqueue()
    assert sum(admin.counts().values()) == before


def test_a_batch_appears_whole_and_its_continuation_gets_every_result(tasks, admin):
    before = sum(admin.counts().values())
    with tasks.app.batch("days") as batch:
        first = tasks.day.using(batch=batch).enqueue(1)
        tasks.day.using(batch=batch, after=first).enqueue_many([{"number": 2}, {"number": 3}])
        total = tasks.gather.using(after=batch).enqueue()
        assert sum(admin.counts().values()) == before
    assert total.wait(30) == " ".join(repr(date(2027, 1, n)) for n in (1, 2, 3))
    assert first.wait(0) == date(2027, 1, 1)
    with pytest.raises(ArgumentError, match="only inside"):
        tasks.day.using(batch=batch).enqueue(4)


def test_an_error_in_the_block_creates_nothing(tasks):
    with pytest.raises(ZeroDivisionError), tasks.app.batch("broken") as batch:
        job = tasks.nothing.using(batch=batch).enqueue()
        raise ZeroDivisionError
    with pytest.raises(NotFound):
        job.wait(1)
    with pytest.raises(NotFound, match="batch"):
        tasks.nothing.using(after=batch).enqueue()
    assert tasks.nothing.enqueue().id != job.id


def test_an_empty_batch_has_succeeded(tasks):
    async def main():
        async with tasks.app.batch("empty") as batch:
            pass
        return await (await tasks.gather.using(after=batch).enqueue_async()).wait_async(30)

    assert asyncio.run(main()) == ""


def test_a_batch_with_a_failure_continues_once_that_is_requeued(served, tasks, admin):
    with tasks.app.batch("mixed") as batch:
        tasks.nothing.using(batch=batch).enqueue()
        failing = tasks.fragile.using(batch=batch).enqueue("batch")
    success = tasks.nothing.using(after=batch).enqueue()
    tasks.nothing.using(after=batch, when="failed").enqueue().wait(30)
    until(lambda: admin.job(success.id).diagnosis.code == "parent_failed")
    served.release("batch")
    admin.requeue([failing.id])
    success.wait(30)
    assert failing.state == "succeeded"


def test_an_unneeded_failure_handler_does_not_fail_its_batch(tasks):
    with tasks.app.batch("guarded") as batch:
        work = tasks.nothing.using(batch=batch).enqueue()
        tasks.nothing.using(batch=batch, after=work, when="failed").enqueue()
    assert tasks.gather.using(after=batch).enqueue().wait(30) == "None None"
