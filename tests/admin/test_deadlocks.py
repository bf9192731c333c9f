import json

import pytest

from stoker.storage.queue import run_reports
from stoker.values.runs import RunReport
from tests.support.machine import until

TASKS = """
@app.task(queue="held")
def child(n: int) -> int:
    return n

@app.task(queue="held")
def parent(fans: bool):
    hold("parents")
    return (fans_out.enqueue() if fans else child.enqueue(1)).wait()

@app.task(threaded=True)
def fans_out() -> list[int]:
    return current_job().fan_out("all", child, [{"n": 1}])

@app.task
async def gathers(ids: list[int]):
    await asyncio.gather(*(app.job(each).wait_async() for each in ids))
    while not (HERE / "gathers.open").exists():
        await asyncio.sleep(0.02)
"""
SETTINGS = {"workers": 2}


def waits(scene, server, parent, *children):
    run = scene.start(parent, server)
    text = json.dumps([run.number, *(child.id for child in children)])
    with scene.writing() as tx:
        run_reports.store(tx, [RunReport(parent.id, run.number, blocked_on=text)])
    return run


def why(admin, job):
    return admin.job(job.id).diagnosis


def linked(diagnosis):
    return {int(link.target) for link in diagnosis.links if link.kind == "job"}


def has_deadlock(admin):
    return "deadlock" in [problem.kind for problem in admin.attention()]


def test_two_parents_on_two_workers_are_a_deadlock_and_many_waits_show_until_they_end(shared):
    tasks, admin = shared.module, shared.module.app.admin
    parents = tasks.parent.enqueue_many([{"fans": False}, {"fans": True}])
    until(lambda: all(job.state == "processing" for job in parents))
    shared.release("parents")
    until(lambda: has_deadlock(admin))
    child = admin.jobs("enqueued").items[0]
    assert child.diagnosis.code == "deadlock"
    assert "fan_out" in child.diagnosis.remedy
    assert linked(child.diagnosis) == {job.id for job in parents}
    admin.delete([parents[0].id])
    assert parents[1].wait(30) == [1]

    later = tasks.child.using(delay=600).enqueue_many([{"n": 0}] * 300)
    waiter = tasks.gathers.enqueue([job.id for job in later])
    until(lambda: "and 297 more" in why(admin, waiter).sentence)
    assert linked(why(admin, later[-1])) == {waiter.id}
    assert not has_deadlock(admin)
    admin.requeue([job.id for job in later])
    until(lambda: "wait()" not in why(admin, waiter).sentence)
    shared.release("gathers")


def test_deadlock_over_async_slots(scene):
    async def nested(): ...

    parent, child = scene.app.task(nested).enqueue_many([{}] * 2)
    waits(scene, scene.server(async_jobs=1), parent, child)
    assert "every async slot" in why(scene.admin, child).sentence


@pytest.mark.parametrize(
    ("options", "settings", "noun"),
    [
        ({"threaded": True}, {"threads": 1}, "thread"),
        ({"concurrency": 1}, {"workers": 4}, "concurrency slot"),
        ({}, {"workers": 4, "queue_workers": {"default": 1}}, "queue_workers"),
    ],
)
def test_deadlock_names_what_is_held(scene, options, settings, noun):
    parent, child = scene.task("nested", **options).enqueue_many([{}] * 2)
    waits(scene, scene.server(**settings), parent, child)
    assert why(scene.admin, child).code == why(scene.admin, parent).code == "deadlock"
    assert noun in why(scene.admin, child).sentence


def test_deadlock_over_a_limit_that_two_tasks_share(scene):
    api = scene.app.limit("api", concurrency=1)
    parent, child = (scene.task(name, limits=[api]).enqueue() for name in "ab")
    waits(scene, scene.server(workers=4), parent, child)
    assert "the limit api" in why(scene.admin, child).sentence


def test_it_is_a_deadlock_only_while_nothing_can_go_on(scene):
    admin, server = scene.admin, scene.server(workers=2, queues=["default"])
    elsewhere = scene.server("other:1", queues=["reports"])
    top, middle, leaf = scene.send.enqueue_many([{}] * 3)
    continuation, running = scene.report.using(after=leaf).enqueue(1), scene.report.enqueue(2)
    waits(scene, server, top, middle)
    assert not has_deadlock(admin)
    waits(scene, server, middle, continuation, running)
    run = scene.start(running, elsewhere)
    assert not has_deadlock(admin)
    assert linked(why(admin, middle)) == {top.id, continuation.id, running.id}

    scene.finish(run)
    text = json.dumps([1, continuation.id])
    scene.overwrite(middle, blocked_on=text)
    assert has_deadlock(admin)
    assert why(admin, leaf).code == "deadlock"

    # The report of an earlier run.
    scene.overwrite(middle, run=2)
    assert not has_deadlock(admin)
    scene.overwrite(middle, run=1)
    scene.server("new:1")
    assert not has_deadlock(admin)
