import pytest
from sqlalchemy import func, select

from stoker.errors import ResultNotStored
from stoker.storage.maintenance import retention
from stoker.storage.schema import queue
from stoker.values.states import State
from tests.support.machine import until

TASKS = """
@app.task
def talk() -> int:
    logging.info("hello")
    return 7

@app.task(retries=0)
def fails():
    raise ValueError

@app.task
def read_parents():
    return current_job().parent_results
"""


def rows(app, table):
    with app.database.read() as tx:
        return tx.execute(select(func.count()).select_from(table)).scalar()


def test_finished_jobs_are_removed_unless_they_failed_or_are_still_needed(project):
    tasks = project.define(TASKS, retention=0.5)
    app, later = tasks.app, {"delay": 600}
    tasks.talk.enqueue_many([{}] * 1200)
    failed = tasks.fails.enqueue()
    parent = tasks.talk.enqueue()
    with app.batch("awaited") as awaited:
        member = tasks.talk.using(batch=awaited).enqueue()
    child = tasks.read_parents.using(after=[parent, awaited], **later).enqueue()
    with app.batch("open") as still_open:
        done = tasks.talk.using(batch=still_open).enqueue()
        pending = tasks.talk.using(batch=still_open, **later).enqueue()
    app.admin.delete([tasks.talk.using(**later).enqueue().id])
    project.server()

    until(lambda: rows(app, queue.jobs) == 6, 60)
    assert [job.state for job in (failed, parent, member, done)] == ["failed", *["succeeded"] * 3]
    assert sum(app.admin.counts().values()) == 6

    app.admin.requeue([child.id, pending.id])
    app.admin.delete([failed.id])
    tables = (queue.jobs, queue.events, queue.logs, queue.dependencies, queue.batches)
    until(lambda: not any(rows(app, table) for table in tables), 60)
    assert sum(app.admin.counts().values()) == 0
    # Runs are rolled up once a second, which can be after their jobs have gone.
    until(lambda: sum(task.succeeded for task in app.admin.tasks()) == 1205)


def test_a_child_added_after_part_of_its_batch_was_removed_gets_no_partial_results(scene):
    with scene.app.batch("parents") as batch:
        members = scene.send.using(batch=batch).enqueue_many([{}] * 2)
    for member in members:
        scene.succeed(member, "1")
    scene.maintenance()
    early = scene.send.using(after=[batch, members[1]]).enqueue()
    assert len(scene.app.read_parent_results(early.id)) == 3
    scene.admin.delete([early.id])
    with scene.writing() as tx:
        oldest = retention.expired_jobs(tx, State.SUCCEEDED, -60, retention.START)[:1]
        retention.remove_jobs(tx, State.SUCCEEDED, oldest)
    late = scene.send.using(after=batch).enqueue()
    with pytest.raises(ResultNotStored):
        scene.app.read_parent_results(late.id)
