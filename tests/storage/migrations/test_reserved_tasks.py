"""A server of the previous release never mishandles a job that uses a newer feature."""

import pytest
from sqlalchemy import create_engine
from sqlalchemy.orm import Session

from stoker.storage.queue import reserved_tasks
from stoker.values.runs import Outcome
from stoker.values.steps import Wait
from tests.support.machine import until
from tests.support.previous_release import RELEASE_PROBE, ROOT
from tests.support.project import QUICK_RECOVERY

#: Both releases have every task. Only today's gives them the newer features.
TASKS = (
    RELEASE_PROBE
    + """
IS_NEW = hasattr(app, "limit")

def newer(**options):
    return options if IS_NEW else {}

def ran(name):
    mark(name, release())
    return release()

@app.task
def plain():
    return ran("plain")

@app.task
def with_meta():
    return ran("with_meta")

@app.task
def expiring():
    return ran("expiring")

@app.task(**newer(limits=IS_NEW and [app.limit("partner", concurrency=1)]))
def limited():
    return ran("limited")

@app.task(queue="new")
def handler(job_id: int):
    mark("handler", job_id)

@app.task(rescues=0, **newer(on_failure=handler))
def at_most_once():
    ran("at_most_once")
    hold("never")

@app.task
def order():
    if not IS_NEW:
        return ran("charge")
    current_job().step("charge", ran, "charge")
    hold("order")
    return release()

@app.task(retries=1, backoff="1h")
def nightly():
    if IS_NEW:
        current_job().step("export", ran, "export")
    if current_job().attempt == 1:
        raise ValueError("Try again.")
"""
)
TODAY = str(ROOT)


def reserved(app):
    with app.database.read() as tx:
        return reserved_tasks.reserved(tx)


@pytest.mark.slow
def test_the_old_release_leaves_such_jobs_to_a_new_server(project, previous_release):
    tasks = project.define(TASKS, **QUICK_RECOVERY)
    admin = tasks.app.admin
    old = previous_release.server(project, "--queues", "default")
    with_meta = tasks.with_meta.using(meta={"tenant": "acme"}).enqueue()
    expiring = tasks.expiring.using(expires=0.001).enqueue()
    assert tasks.plain.enqueue().wait(30) == previous_release.path
    diagnosis = admin.job(with_meta.id).diagnosis
    assert (diagnosis.code, diagnosis.remedy) == (
        "unknown_task",
        "Upgrade a server that listens on default.",
    )
    told = previous_release.run(project, f"print(app.admin.job({with_meta.id}).diagnosis.sentence)")
    assert "paused by Stoker 0.2 (its jobs use features that 0.1.0 lacks)" in told

    # A new server is killed with three jobs unfinished, and the old one finds them.
    doomed = project.server("--queues", "first")
    order = tasks.order.using(queue="first").enqueue()
    lost = tasks.at_most_once.using(queue="first").enqueue()
    admin.add_recurring("nightly", tasks.nightly, every="1h", queue="first")
    retry = tasks.app.job(admin.trigger_recurring("nightly"))
    until(lambda: admin.job(order.id).steps and project.marks("at_most_once"))
    until(lambda: admin.job(retry.id).error)
    doomed.kill()
    limited = tasks.limited.enqueue()
    admin.edit_recurring("nightly", every=1)
    expected = ["enqueued", "failed", "deleted"]
    until(lambda: [job.state for job in (order, lost, retry)] == expected)
    admin.pause_recurring("nightly")
    admin.edit([order.id], queue="default")
    assert tasks.plain.enqueue().wait(30) == previous_release.path
    assert "Cannot" not in old.output

    project.release("order")
    project.server()
    assert [job.wait(30) for job in (with_meta, limited, order)] == [TODAY] * 3
    until(lambda: project.marks("handler") and retry.state == "scheduled")
    assert project.marks("charge") == [TODAY]
    assert (expiring.state, project.marks("expiring")) == ("deleted", [])
    # Each new server looks for repairs when it starts, and none is made twice.
    project.server()
    assert [each.args for each in admin.search(f"task:{tasks.handler.name}")] == [
        {"job_id": lost.id}
    ]
    assert [each.kind for each in admin.job(retry.id).history][-2:] == ["gave_way", "restored"]


def in_a_batch(scene):
    with scene.app.batch("pair") as batch:
        scene.send.using(batch=batch, expires="1h").enqueue()


def wait(scene):
    run = scene.start(scene.send.enqueue())
    scene.finish(run, Outcome.WAITING, wait=Wait("sleep", "nap", 1, 60.0))


USES = {
    "meta": lambda scene: scene.send.using(meta={"a": 1}).enqueue(),
    "many": lambda scene: scene.send.using(expires="1h").enqueue_many([{}, {}]),
    "debounced": lambda scene: scene.send.using(unique=1, debounce=1, meta={"a": 1}).enqueue(),
    "batch": in_a_batch,
    "early signal": lambda scene: scene.send.enqueue().signal("go"),
    "wait": wait,
}


@pytest.mark.parametrize("use", USES)
def test_each_way_to_use_a_newer_feature_reserves_only_its_task(scene, use):
    scene.report.using(delay=5, unique=1).enqueue(1)
    assert reserved(scene.app) == set()
    USES[use](scene)
    assert reserved(scene.app) == {scene.send.name}
    assert not [each for each in scene.admin.attention() if each.kind == "paused_task"]


def test_a_handler_is_reserved_once_it_inherits_meta(scene):
    charge = scene.task("charge", on_failure=scene.task("note"))
    scene.fail(charge.enqueue())
    assert reserved(scene.app) == {"charge"}
    scene.fail(charge.using(meta={"tenant": "acme"}).enqueue())
    assert reserved(scene.app) == {"charge", "note"}
    handlers = sorted(scene.found("task:note"))
    assert [scene.admin.job(each).meta for each in handlers] == [{}, {"tenant": "acme"}]


def test_a_rolled_back_enqueue_neither_blocks_nor_replaces_the_next_reservation(scene):
    send = scene.send.using(meta={"a": 1})
    engine = create_engine(scene.app.settings.url.replace("postgresql:", "postgresql+psycopg:"))
    with Session(engine) as session:
        send.using(session=session).enqueue()
        if not scene.database.dialect.single_writer:
            send.enqueue()
        session.rollback()
    engine.dispose()
    send.enqueue()
    assert reserved(scene.app) == {scene.send.name}


@pytest.mark.parametrize("pause_first", [True, False])
def test_an_operator_s_pause_and_a_reservation_do_not_undo_each_other(scene, pause_first):
    admin, name = scene.admin, scene.send.name
    scene.server()
    assert not pause_first or admin.pause_task(name)
    job = scene.send.using(meta={"a": 1}).enqueue()
    assert admin.pause_task(name) != pause_first
    assert admin.job(job.id).diagnosis.code == "paused"
    assert [admin.resume_task(name), admin.resume_task(name)] == [True, False]
    assert scene.succeed(job).state == "succeeded"
    assert reserved(scene.app) == {name}
