from dataclasses import replace

import pytest

from stoker.errors import ArgumentError
from stoker.storage.queue import actions, bulk_actions
from stoker.values.runs import Outcome
from tests.support.scene import BOOM, ids


def as_stored(scene, job):
    """What a job is, without what depends on the clock or tells its history."""
    info = scene.admin.job(job.id)
    return replace(info, history=[], runs=[], now=None, age=0, diagnosis=None)


def carry_out(scene, operation):
    scene.admin.confirm(operation.id)
    return scene.admin.finish(operation.id)


def test_restore_puts_a_job_of_any_state_back_exactly_as_it_was(scene):
    parent = scene.send.using(priority=4).enqueue()
    jobs = [
        parent,
        scene.send.using(delay="30d").enqueue(),
        scene.send.using(after=parent).enqueue(),
        scene.succeed(scene.send.enqueue(), result="42"),
        scene.failed(),
        scene.fail(scene.send.enqueue(), retry_in=600),
    ]
    scene.maintenance()
    before, counts = [as_stored(scene, job) for job in jobs], scene.admin.list_counts()
    scene.admin.delete(ids(*jobs))
    scene.maintenance()

    assert scene.admin.restore(ids(*jobs)).changed == ids(*jobs)
    scene.maintenance()
    assert [as_stored(scene, job) for job in jobs] == before
    assert scene.admin.list_counts() == counts
    assert [len(scene.admin.job(job.id).runs) for job in jobs] == [0, 0, 0, 1, 1, 1]
    entry = scene.admin.audit().items[0]
    assert (entry.action, entry.changed) == ("restore", 6)


def test_restored_child_runs_if_its_parent_succeeded_while_it_was_deleted(scene):
    parent = scene.send.enqueue()
    child = scene.send.using(after=parent).enqueue()
    scene.admin.delete([child.id])
    scene.succeed(parent)
    scene.maintenance()
    scene.admin.restore([child.id])
    scene.maintenance()
    assert scene.state(child) == "enqueued"


def test_restored_job_unblocks_what_waits_for_its_batch(scene):
    with scene.app.batch("import") as batch:
        member = scene.send.using(batch=batch).enqueue()
    after = scene.send.using(after=batch).enqueue()
    scene.admin.delete([member.id])
    scene.maintenance()
    assert scene.admin.job(after.id).diagnosis.code == "parent_failed"
    scene.admin.restore([member.id])
    scene.succeed(member)
    scene.maintenance()
    assert (scene.admin.batch(batch.id).outcome, scene.state(after)) == ("succeeded", "enqueued")


def test_run_that_succeeded_while_it_was_being_deleted_is_restored_with_its_result(scene):
    job = scene.send.enqueue()
    run = scene.start(job)
    scene.admin.delete([job.id])
    scene.finish(run, result="42")
    assert "had succeeded" in scene.admin.requeue([job.id]).skipped[0].reason
    scene.admin.restore([job.id])
    info = scene.admin.job(job.id)
    assert (info.state, info.result, len(info.runs)) == ("succeeded", 42, 1)


def test_undo_before_the_code_has_stopped_runs_the_job_again(scene):
    job = scene.send.enqueue()
    run = scene.start(job)
    scene.admin.delete([job.id])
    assert scene.admin.restore([job.id], "deleted").stopping == [job.id]
    scene.finish(run, Outcome.RELEASED, note="Stopped")
    assert scene.state(job) == "enqueued"


def test_restore_says_why_it_leaves_a_job_alone(scene):
    waiting, once = scene.send.enqueue(), scene.send.enqueue()
    unneeded = scene.send.using(after=scene.succeed(scene.send.enqueue()), when="failed").enqueue()
    replaced = scene.send.using(unique="key").enqueue()
    scene.start(once, scene.server("web-2:41", silent_for=60))
    scene.overwrite(once, rescues=0)
    scene.admin.delete(ids(once, replaced))
    holder = scene.send.using(unique="key").enqueue()
    scene.maintenance()

    skipped = dict(scene.admin.restore(ids(waiting, once, unneeded, replaced)).skipped)
    assert skipped[waiting.id] == "It is enqueued, not deleted."
    assert "at most once" in skipped[once.id]
    assert "not needed" in skipped[unneeded.id]
    assert skipped[replaced.id] == f"Job {holder.id} holds its unique key."
    operation = scene.admin.propose("restore")
    assert operation.total == 1
    assert operation.note == "This leaves out 2 jobs that only Requeue can bring back."


def test_job_that_its_task_deleted_after_the_last_retry_comes_back_as_failed(scene):
    job = scene.send.enqueue()
    scene.finish(scene.start(job), Outcome.FAILED, error=BOOM, discard=True)
    scene.admin.restore([job.id])
    assert [group.count for group in scene.admin.failure_groups()] == [1]


def test_no_child_starts_between_the_steps_of_a_bulk_delete_or_restore(scene, monkeypatch):
    monkeypatch.setattr(actions, "JOBS_PER_STEP", 1)
    with scene.app.batch("import") as batch:
        chain = [scene.send.using(batch=batch).enqueue()]
        for _ in range(2):
            chain.append(scene.send.using(batch=batch, after=chain[-1], when="failed").enqueue())
    scene.maintenance()

    def states_after(operation):
        scene.admin.confirm(operation.id)
        for _ in chain:
            scene.database.write_with_retry(bulk_actions.take_step)
            scene.maintenance()
        scene.admin.finish(operation.id)
        return list(map(scene.state, chain))

    waiting = ["enqueued", "awaiting", "awaiting"]
    assert states_after(scene.admin.propose_delete_rest(batch.id)) == ["deleted"] * 3
    assert states_after(scene.admin.propose("restore")) == waiting
    scene.admin.delete(ids(*chain))
    assert states_after(scene.admin.propose("restore")) == waiting


def test_undo_of_a_bulk_delete_restores_only_what_it_deleted(scene):
    earlier, *later = scene.send.using(delay=600).enqueue_many([{}] * 4)
    scene.admin.delete([earlier.id])
    deletion = scene.admin.propose("delete", state="scheduled")
    with pytest.raises(ArgumentError, match="not a Delete that has ended"):
        scene.admin.propose_undo(deletion.id)
    carry_out(scene, deletion)
    scene.admin.requeue([later[0].id])

    assert carry_out(scene, scene.admin.propose_undo(deletion.id)).changed == 2
    assert scene.found(state="scheduled") == ids(*later[1:])
    assert scene.found(state="deleted") == [earlier.id]
