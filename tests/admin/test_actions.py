import threading
from dataclasses import asdict

import pytest
from click.testing import CliRunner

from stoker.cli import main
from stoker.errors import ArgumentError, NotFound
from stoker.storage.queue import actions, bulk_actions, transitions
from stoker.storage.schema.queue import jobs as jobs_table
from stoker.values.actions import Actor, Target
from tests.support.machine import until
from tests.support.scene import ids


def audited(scene):
    entries = scene.admin.audit().items
    return [(each.action, each.target, each.changed, each.skipped) for each in entries]


def carry_out(scene, operation, **options):
    scene.admin.confirm(operation.id, **options)
    return scene.admin.finish(operation.id)


def test_of_three_ticked_jobs_the_one_that_moved_on_is_skipped(scene):
    first, moved, last = (scene.failed() for _ in range(3))
    scene.admin.delete([moved.id])
    dana = scene.admin.acting_as(Actor("dana", "page"))
    result = dana.requeue(ids(first, moved, last), state="Failed")
    assert result.changed == ids(first, last)
    assert result.skipped == [(moved.id, "It has moved on: it is deleted, not failed.")]
    entry = scene.admin.audit().items[0]
    assert (entry.actor, entry.via, entry.changed, entry.skipped) == ("dana", "page", 2, 1)


def test_job_that_failed_again_since_it_was_seen_is_skipped(scene):
    job = scene.failed()
    seen = scene.admin.job(job.id)
    scene.admin.requeue([job.id])
    scene.fail(job)
    (skip,) = scene.admin.delete([Target(seen.id, seen.state, seen.run)]).skipped
    assert "run again since" in skip.reason


def test_succeeded_job_runs_again_only_if_its_state_is_named(scene):
    job = scene.succeed(scene.send.enqueue())
    assert scene.admin.requeue([job.id]).changed == []
    assert scene.admin.propose("requeue").total == 0
    assert scene.admin.propose("requeue", "state:succeeded").total == 1
    assert scene.admin.requeue([job.id], "succeeded").changed == [job.id]


def test_requeue_of_all_matches_counts_by_state_and_takes_deleted_jobs_only_if_named(scene):
    deleted, *_ = (scene.failed() for _ in range(3))
    scene.admin.delete([deleted.id])
    scene.send.using(delay=600).enqueue()
    assert scene.admin.propose("requeue", state="deleted").states == {}
    named = scene.admin.propose("requeue", "state:deleted state:failed")
    assert (named.states, named.note) == ({"failed": 2, "deleted": 1}, "")

    operation = scene.admin.propose("requeue", "send")
    assert operation.states == {"failed": 2, "scheduled": 1}
    assert "leaves out 1 deleted job" in operation.note
    assert (carry_out(scene, operation).changed, scene.state(deleted)) == (3, "deleted")
    assert scene.admin.requeue([deleted.id]).changed == [deleted.id]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_commands_on_all_matches_give_the_states_and_the_lists_note(scene, database_url):
    def printed(line):
        env = {"STOKER_DATABASE_URL": database_url}
        return CliRunner().invoke(main, line, input="n\n", env=env).stderr

    scene.failed()
    scene.send.using(delay=600).enqueue_many([{}] * 2)
    assert "Requeue 3 jobs (all jobs: 2 scheduled, 1 failed)?" in printed("jobs requeue --all")
    for verb in ("export", "delete"):
        assert "Did you mean shop.emails.send?" in printed(f"jobs {verb} -q task:sned")


def test_repeated_and_impossible_ids_are_dealt_with_once(scene):
    job = scene.failed()
    result = scene.admin.delete([job.id, 2**70, job.id, 404, -1])
    assert result.changed == [job.id]
    assert [skip.id for skip in result.skipped] == [2**70, 404, -1]
    for wrong in (job.id, "12", ["1"], [True]):
        with pytest.raises(ArgumentError):
            scene.admin.delete(wrong)


def test_many_ids_take_several_steps_and_one_audit_entry(scene):
    jobs = scene.send.enqueue_many([{}] * (actions.JOBS_PER_STEP + 20))
    assert scene.admin.delete(ids(*jobs)).changed == ids(*jobs)
    ((action, _, changed, skipped),) = audited(scene)
    assert (action, changed, skipped) == ("delete", len(jobs), 0)


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_job_that_another_transaction_holds_is_tried_again(scene):
    held, free = scene.failed(), scene.failed()
    results = []
    acting = threading.Thread(target=lambda: results.append(scene.admin.delete(ids(held, free))))
    with scene.writing() as tx:
        transitions.lock(tx, jobs_table.c.id == held.id)
        assert scene.admin.requeue([held.id]).skipped == [
            (held.id, "Another transaction holds it; try again.")
        ]
        acting.start()
        until(lambda: scene.state(free) == "deleted")
    acting.join()
    assert (sorted(results[0].changed), results[0].skipped) == (ids(held, free), [])
    assert [entry[2:] for entry in audited(scene)] == [(2, 0), (0, 1)]


def test_exactly_the_jobs_that_were_counted_are_deleted(scene):
    counted = [scene.failed(shop="a"), scene.failed(shop="a")]
    other = scene.failed(shop="b")
    operation = scene.admin.propose("delete", "args.shop:a", "failed")
    assert (operation.total, operation.status, audited(scene)) == (2, "proposed", [])
    third = scene.failed(shop="a")

    done = carry_out(scene, operation)
    assert (done.status, done.changed, done.skipped) == ("done", 2, 0)
    assert sorted(scene.found(state="deleted")) == ids(*counted)
    assert scene.found(state="failed") == ids(third, other)
    assert carry_out(scene, operation) == done
    assert audited(scene) == [("delete", "failed jobs matching args.shop:a", 2, 0)]


def test_operation_reports_progress_and_skips_what_moved_on(scene):
    jobs = scene.send.enqueue_many([{}] * 1100)
    operation = scene.admin.propose("delete", state="enqueued")
    with pytest.raises(ArgumentError, match="not been confirmed"):
        scene.admin.finish(operation.id)
    scene.succeed(jobs[-1])
    scene.admin.confirm(operation.id)
    progress = []
    done = scene.admin.finish(operation.id, lambda now: progress.append(now.changed))
    assert sorted(set(progress)) == [0, 1000, 1099]
    assert (done.skipped, scene.state(jobs[-1])) == (1, "succeeded")


def test_spread_requeue_falls_due_evenly_and_finishes_with_no_server(scene):
    scene.admin.delete(ids(*scene.send.enqueue_many([{}] * 4)))
    operation = scene.admin.propose("requeue", state="deleted")
    scene.admin.confirm(operation.id, spread="40m")
    scene.admin.finish_in_background(operation.id)
    until(lambda: scene.admin.operation(operation.id).status == "done")
    due = sorted(job.due_at for job in scene.admin.search())
    assert [round((at - due[0]).total_seconds() / 600) for at in due] == [0, 1, 2, 3]
    assert scene.admin.counts()["scheduled"] == 3


def test_repeated_confirmations_share_one_background_thread(scene, monkeypatch):
    scene.send.enqueue()
    operation = scene.admin.propose("delete", state="enqueued")
    before = set(threading.enumerate())
    with monkeypatch.context() as patch:
        # No step makes progress, as when another transaction has locked the job.
        patch.setattr(bulk_actions, "take_step", lambda *_, **__: False)
        for _ in range(5):
            scene.admin.confirm(operation.id)
            scene.admin.finish_in_background(operation.id)
        started = [each for each in set(threading.enumerate()) - before if "operation" in each.name]
    for thread in started:
        thread.join(10)
    assert len(started) == 1
    assert scene.admin.operation(operation.id).status == "done"


def test_batch_shows_progress_and_can_requeue_its_failed_or_delete_its_rest(scene):
    with scene.app.batch("import") as batch:
        done, failed, waiting = scene.send.using(batch=batch).enqueue_many([{}] * 3)
    outsider = scene.failed()
    scene.succeed(done)
    scene.fail(failed)
    info = scene.admin.batch(batch.id)
    assert (info.name, info.size, info.finished, info.counts["failed"]) == ("import", 3, 2, 1)
    (listed,) = scene.admin.batches().items
    assert asdict(listed).items() <= asdict(info).items()
    assert scene.admin.job(done.id).batch.name == "import"

    assert carry_out(scene, scene.admin.propose_requeue_failed(batch.id)).changed == 1
    assert carry_out(scene, scene.admin.propose_delete_rest(batch.id)).changed == 2
    states = [scene.state(job) for job in (done, failed, waiting, outsider)]
    assert states == ["succeeded", "deleted", "deleted", "failed"]
    with pytest.raises(NotFound):
        scene.admin.batch(batch.id + 1)


def test_pauses_and_server_commands_are_audited_only_when_they_change_something(scene):
    admin, server = scene.admin, scene.server()
    assert [admin.pause_queue(" Reports "), admin.pause_queue("reports")] == [True, False]
    assert [admin.pause_task("REPORT"), admin.resume_task("shop.report")] == [True, True]
    assert [admin.resume_server(server.id), admin.quiet_server("WEB-1:17")] == [False, True]
    assert [admin.stop_server(str(server.id)), admin.resume_server(server.id)] == [True, False]
    assert [entry[:2] for entry in reversed(audited(scene))] == [
        ("pause", "queue reports"),
        ("pause", "task shop.report"),
        ("resume", "task shop.report"),
        ("quiet", "server web-1:17"),
        ("stop", "server web-1:17"),
    ]
    first = admin.audit(limit=3)
    assert first.items + admin.audit(cursor=first.next).items == admin.audit().items
    for call in (admin.pause_task, admin.stop_server):
        with pytest.raises(NotFound, match="nobody"):
            call("nobody")


def test_short_task_name_that_fits_two_tasks_is_refused(scene):
    scene.task("billing.send")
    scene.server()
    with pytest.raises(ArgumentError, match=r"billing\.send, shop\.emails\.send"):
        scene.admin.pause_task("send")


def test_a_proposal_counts_its_possibly_aborted_jobs(scene):
    with scene.app.batch("import") as batch:
        running, aborted = (scene.send.using(batch=batch).enqueue() for _ in range(2))
    scene.start(running)
    scene.start(aborted, scene.server("web-2:41", silent_for=8))
    rest = scene.admin.propose_delete_rest(scene.admin.job(aborted.id).batch_id)
    assert (rest.total, rest.possibly_aborted) == (2, 1)
    assert scene.admin.propose("requeue", f"id:{running.id}").possibly_aborted == 0


@pytest.mark.parametrize("action", ["requeue", "delete"])
def test_retries_as_a_guard_skips_jobs_that_are_only_scheduled(scene, action):
    retry = scene.fail(scene.send.enqueue(), retry_in=600)
    later = scene.send.using(delay=600).enqueue()
    result = getattr(scene.admin, action)(ids(retry, later), "retries")
    assert result.changed == [retry.id]
    assert result.skipped == [(later.id, "It is scheduled, but not as a retry.")]
    assert scene.state(later) == "scheduled"
    assert audited(scene)[0][2:] == (1, 1)
    (skip,) = getattr(scene.admin, action)([scene.failed().id], "retries").skipped
    assert skip.reason.endswith("it is failed, not a retry.")
