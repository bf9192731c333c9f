import random

import pytest
from sqlalchemy import select

from stoker.admin.jobs import dependents
from stoker.storage.schema.queue import jobs as table
from stoker.values.actions import Target
from tests.support.scene import ids

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def effects(scene, action, *jobs):
    targets = [Target(job.id, scene.state(job)) for job in jobs]
    return {each.effect: each.ids for each in scene.admin.preview(action, targets)}


def test_requeue_warns_of_a_rerun_or_an_early_start_also_once_the_job_is_deleted(scene):
    failed, done = scene.failed(), scene.succeed(scene.send.enqueue())
    later = scene.send.using(delay="30d 12h").enqueue()
    child = scene.send.using(after=later).enqueue()
    jobs = (failed, done, later, child)
    expected = {
        "reruns_success": [done.id],
        "ahead_of_time": [later.id],
        "ahead_of_parents": [child.id],
    }
    assert effects(scene, "requeue", *jobs) == expected
    scene.admin.delete(ids(*jobs))
    scene.maintenance()
    assert effects(scene, "requeue", *jobs) == expected
    proposed = scene.admin.propose("requeue", state="deleted").consequences
    assert {each.effect: each.ids for each in proposed} == expected
    assert proposed[1].sentence == "This runs 1 job 30 days early."


@on_sqlite
def test_no_rerun_is_announced_for_a_success_that_requeue_would_skip(scene):
    job = scene.succeed(scene.send.enqueue())
    assert scene.admin.preview("requeue", [job.id]) == []
    assert scene.admin.requeue([job.id]).changed == []


def test_requeue_warns_of_a_deleted_handler_whose_parent_has_since_succeeded(scene):
    parent = scene.send.enqueue()
    handler = scene.send.using(after=parent, when="failed").enqueue()
    child = scene.send.using(after=parent).enqueue()
    scene.admin.delete(ids(handler, child))
    scene.succeed(parent)
    scene.maintenance()
    assert effects(scene, "requeue", handler, child) == {"ahead_of_parents": [handler.id]}


def test_delete_names_what_will_run_and_what_stays_blocked_through_chains_and_batches(scene):
    with scene.app.batch("import") as batch:
        parent = scene.send.using(batch=batch).enqueue()
    child = scene.send.using(after=parent).enqueue()
    after_batch = scene.send.using(after=batch).enqueue()
    handler = scene.report.using(after=child, when="failed").enqueue(1)
    scene.send.using(after=handler).enqueue()

    assert effects(scene, "delete", parent) == {
        "starts_children": [handler.id],
        "blocks_children": ids(child, after_batch),
    }
    assert effects(scene, "delete", parent, handler, child).keys() == {"blocks_children"}
    assert scene.admin.propose("delete").consequences == []


@on_sqlite
def test_delete_of_a_parent_that_has_succeeded_blocks_nothing(scene):
    done, waiting = scene.succeed(scene.send.enqueue()), scene.send.enqueue()
    child = scene.send.using(after=[done, waiting]).enqueue()
    scene.maintenance()
    assert effects(scene, "delete", done) == {}
    scene.admin.delete([done.id])
    scene.succeed(waiting)
    scene.maintenance()
    assert scene.state(child) == "enqueued"


@on_sqlite
def test_too_long_a_chain_is_said_to_be_counted_only_in_part(scene, monkeypatch):
    monkeypatch.setattr(dependents, "_MOST_LEVELS", 2)
    chain = [scene.send.enqueue()]
    for _ in range(3):
        chain.append(scene.send.using(after=chain[-1]).enqueue())
    assert effects(scene, "delete", chain[0]) == {
        "blocks_children": ids(*chain[1:3]),
        "more_children": [],
    }


@on_sqlite
@pytest.mark.parametrize("seed", range(10))
def test_delete_does_to_a_random_tree_what_was_announced(scene, seed):
    chance = random.Random(seed)
    jobs = [scene.send.enqueue()]
    for _ in range(12):
        when = chance.choice(["succeeded", "succeeded", "failed", "finished"])
        jobs.append(scene.send.using(after=chance.choice(jobs), when=when).enqueue())
    deleted = {jobs[0].id, chance.choice(jobs).id}
    announced = dependents.dependents(scene.admin, deleted, set())

    scene.admin.delete(deleted)
    for _ in jobs:
        scene.maintenance()
    assert set(scene.found(state="enqueued")) == announced.started.keys()
    with scene.writing() as tx:
        stranded = tx.execute(select(table.c.id).where(table.c.stranded)).scalars().all()
    assert set(stranded) == announced.blocked.keys()
