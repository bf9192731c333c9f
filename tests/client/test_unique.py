from concurrent.futures import ThreadPoolExecutor

import pytest

from stoker import JobFailed
from tests.support.machine import until

TASKS = """
@app.task(retries=0)
def sync(name: str, fails: bool = False):
    mark(name)
    hold(name)
    if fails:
        raise ValueError

@app.task(retries=1, backoff=0.5)
def fails_once(name: str):
    mark(name)
    if current_job().attempt == 1:
        raise ValueError

@app.task
def other(): pass
"""


def test_fifty_callers_get_one_job(tasks):
    with ThreadPoolExecutor(50) as callers:
        jobs = list(
            callers.map(lambda _: tasks.other.using(unique="crowd", delay=600).enqueue(), range(50))
        )
    assert len({job.id for job in jobs}) == 1
    assert sum(not job.duplicate for job in jobs) == 1


def test_a_key_belongs_to_its_task(tasks):
    one = tasks.other.using(unique=7, delay=600).enqueue()
    assert not tasks.sync.using(unique=7, delay=600).enqueue("x").duplicate
    assert tasks.other.using(unique="7").enqueue() == one


@pytest.mark.parametrize("key", ["x" * 5000, "a\0b\udc80"], ids=["long", "unprintable"])
def test_any_text_is_a_key(tasks, key):
    jobs = [tasks.other.using(unique=each, delay=600).enqueue() for each in (key, key, key + "!")]
    assert [job.duplicate for job in jobs] == [False, True, False]


@pytest.mark.parametrize(("held_until", "absorbed"), [("started", False), ("Finished", True)])
def test_a_running_job_keeps_its_unique_key_only_if_asked(served, tasks, held_until, absorbed):
    keyed = tasks.sync.using(unique=held_until, unique_until=held_until)
    first = keyed.enqueue(held_until)
    until(lambda: served.marks(held_until))
    second = keyed.enqueue(held_until)
    assert (second.duplicate, second == first) == (absorbed, absorbed)
    served.release(held_until)
    second.wait(30)
    assert not keyed.enqueue(held_until).duplicate


def test_a_retry_does_not_collide_with_a_duplicate(served, tasks):
    first = tasks.fails_once.using(unique="same").enqueue("same")
    until(lambda: served.marks("same"))
    same_key = tasks.fails_once.using(unique="same", delay=600).enqueue("same")
    first.wait(30)
    assert (same_key.duplicate, same_key.state) == (False, "scheduled")


def test_requeue_is_skipped_while_a_newer_job_holds_the_key(served, tasks, admin):
    served.release("old")
    old = tasks.sync.using(unique="shared").enqueue("old", fails=True)
    with pytest.raises(JobFailed):
        old.wait(30)
    newer = tasks.sync.using(unique="shared", delay=600).enqueue("old")
    [skipped] = admin.requeue([old.id]).skipped
    assert f"Job {newer.id} " in skipped.reason

    admin.pause_task(tasks.sync.name)
    admin.delete([newer.id])
    result = admin.requeue([old.id, newer.id])
    assert (result.changed, [each.id for each in result.skipped]) == ([old.id], [newer.id])
    assert tasks.sync.using(unique="shared").enqueue("old") == old
    admin.resume_task(tasks.sync.name)
