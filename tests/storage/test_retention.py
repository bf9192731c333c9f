import pytest
from sqlalchemy import func, select

from stoker.errors import ResultNotStored
from stoker.server.retention import Retention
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


def run_pass(step):
    while step() == 0:
        pass


def test_each_task_may_keep_its_jobs_for_a_time_of_its_own(scene, monkeypatch):
    monkeypatch.setattr("stoker.server.retention.SHORTEST", 300)
    brief, long = scene.task("brief", retention=0), scene.task("long", retention="30d")
    noisy = scene.task("noisy", failed_retention="1h")

    def ended(end, task, hours):
        job = end(task.enqueue())
        with scene.writing(hours * 3600) as tx:
            at = tx.now
        scene.overwrite(job, finished_at=at, listed_at=at)
        return job.id

    for each in ((brief, 0.1), (long, 31 * 24), (scene.send, 8 * 24)):
        ended(scene.succeed, *each)
    ended(scene.fail, noisy, 2)
    kept = [ended(scene.succeed, *each) for each in ((brief, 0), (long, 8 * 24), (noisy, 2))]
    kept += [ended(scene.fail, *each) for each in ((brief, 999), (noisy, 0.5))]
    kept += [parent := ended(scene.succeed, brief, 1), scene.send.using(after=parent).enqueue().id]
    run_pass(Retention(scene.database, scene.app.settings).remove_jobs)
    assert sorted(scene.found()) == kept


def test_passes_between_full_ones_read_no_job_that_is_kept(scene, monkeypatch):
    brief = scene.task("brief", retention="1m")
    kept, due = scene.succeed(scene.send.enqueue()), scene.succeed(brief.enqueue())
    with scene.writing() as tx:
        now = tx.now
    scene.overwrite(kept, finished_at=now - 3600, listed_at=now - 3600)
    monkeypatch.setattr("stoker.server.retention._REST_FACTOR", 1e9)
    passes, read, tasks_of = Retention(scene.database, scene.app.settings), [], retention.tasks_of
    run_pass(passes.remove_jobs)
    with scene.writing() as tx:
        now = tx.now
    scene.overwrite(due, finished_at=now - 60, listed_at=now - 60)
    monkeypatch.setattr(
        retention, "tasks_of", lambda *given: read.extend(given[1]) or tasks_of(*given)
    )
    run_pass(passes.remove_jobs)
    assert [job_id for _, job_id in read] == [due.id]
    assert scene.found() == [kept.id]


def test_steps_whose_job_an_older_release_has_removed_go_too(scene, monkeypatch):
    monkeypatch.setattr(retention, "PER_STEP", 2)
    made = scene.send.enqueue_many([{}] * 5)
    for job in made:
        job.signal("go")
    with scene.writing() as tx:
        tx.execute(queue.jobs.delete().where(queue.jobs.c.id.in_([made[2].id, made[4].id])))
    passes = Retention(scene.database, scene.app.settings)
    # It pauses after the rows of the first two jobs, which stay.
    for left in (5, 3):
        run_pass(passes.remove_records)
        assert rows(scene.app, queue.steps) == left
