import json
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from stoker.admin.jobs.edits import due_time
from stoker.cli import main
from stoker.errors import ArgumentError
from stoker.values.runs import Lane
from tests.support.claiming import claim_jobs
from tests.support.scene import ids

NOW = datetime(2027, 1, 30, 12, tzinfo=UTC)


def test_moved_jobs_are_listed_counted_and_requeued_in_their_new_queue(scene):
    waiting, failed = scene.send.enqueue(), scene.failed()
    finished_at = scene.admin.job(failed.id).finished_at
    result = scene.admin.edit(ids(waiting, failed), queue=" Slow ", priority=5)
    assert result.changed == ids(waiting, failed)

    counts = {queue.name: queue.counts["all"] for queue in scene.admin.queues()}
    assert (counts["slow"], counts.get("default", 0)) == (2, 0)
    info = scene.admin.job(failed.id)
    assert (info.state, info.finished_at, len(info.runs)) == ("failed", finished_at, 1)
    assert "from queue default, priority 0 to queue slow, priority 5" in info.history[-1].message
    scene.admin.requeue([failed.id])
    assert scene.found("queue:slow", "enqueued") == ids(waiting, failed)


def test_a_new_time_postpones_or_brings_forward_and_keeps_the_retry_count(scene):
    waiting, retry = scene.send.enqueue(), scene.fail(scene.send.enqueue(), retry_in=600)
    child = scene.send.using(after=waiting).enqueue()
    later = (scene.admin.now() + timedelta(days=2)).replace(microsecond=0)
    scene.admin.edit(ids(waiting, child), at=later)
    scene.admin.edit([retry.id], at="now")
    found = [scene.admin.job(job.id) for job in (waiting, child, retry)]
    assert [job.state for job in found] == ["scheduled", "awaiting", "enqueued"]
    assert (found[0].due_at, found[1].due_at, found[2].failures) == (later, later, 1)


def test_edit_says_why_it_leaves_a_job_alone(scene):
    running, failed, due = scene.send.enqueue(), scene.failed(), scene.send.enqueue()
    scene.start(running)
    assert scene.admin.edit(ids(running, failed, due), at="now").skipped == [
        (running.id, "It is processing. Only a waiting or failed job can be moved."),
        (failed.id, "It is failed, so it has no time to change. Requeue it first."),
        (due.id, "It is already there."),
    ]


def test_all_matches_are_moved_and_the_audit_says_where_to(scene):
    scene.send.enqueue_many([{}] * 3)
    scene.succeed(scene.send.enqueue())
    operation = scene.admin.propose("edit", "task:send", queue="slow")
    assert (operation.total, "leaves out 1 succeeded job" in operation.note) == (3, True)
    scene.admin.confirm(operation.id)
    scene.admin.finish(operation.id)
    assert len(scene.found("queue:slow")) == 3
    entry = scene.admin.audit().items[0]
    assert (entry.action, entry.target) == ("edit", "jobs matching task:send, to queue slow")


def test_job_that_is_moved_after_a_server_picked_it_is_not_claimed_from_the_old_queue(scene):
    job, server = scene.send.enqueue(), scene.server()
    scene.admin.edit([job.id], queue="gpu")
    with scene.writing() as tx:
        assert not claim_jobs(tx, Lane("default", scene.send.name, 0), [job.id], server.id, 3)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_bad_destination_is_refused_and_nothing_is_audited(scene):
    job = scene.send.enqueue()
    for given in ({}, {"queue": ""}, {"priority": "high"}, {"at": datetime(2030, 1, 1)}):
        with pytest.raises(ArgumentError):
            scene.admin.edit([job.id], **given)
    with pytest.raises(ArgumentError, match="goes with edit"):
        scene.admin.propose("delete", queue="slow")
    assert scene.admin.audit().items == []


@pytest.mark.parametrize(
    ("typed", "hours"),
    [
        (" NOW ", 0),
        ("in 2 hours", 2),
        ("90m", 1.5),
        ("2027-01-31T12:00:00Z", 24),
        ("2027/1/31 2pm +02:00", 24),
        ("Tomorrow 13:00 europe/berlin", 24),
    ],
)
def test_time_is_read_as_people_type_it(typed, hours):
    assert due_time(typed, NOW) == NOW + timedelta(hours=hours)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("2027-01-31 14:00", "needs a zone"),
        ("14", "must be now"),
        ("2027-02-31 utc", "must be now"),
        ("", "must be now"),
        ("2027-01-31 14:00 Europe/Berlinn", "Did you mean"),
    ],
)
def test_unclear_time_is_refused(typed, message):
    with pytest.raises(ArgumentError, match=message):
        due_time(typed, NOW)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_commands_move_delete_and_restore(scene, database_url):
    def run(line):
        return CliRunner().invoke(main, line, env={"STOKER_DATABASE_URL": database_url})

    job = scene.send.enqueue()
    handler = scene.report.using(after=job, when="failed").enqueue(1)
    assert run(f"jobs edit {job.id} --queue slow --at 2h").stdout == "Moved 1 job.\n"
    assert f"lets 1 job of shop.report run: a deleted parent counts as failed. #{handler.id}" in (
        run(f"jobs delete {job.id}").stderr
    )
    assert json.loads(run("jobs restore --all --yes --json").stdout)["changed"] == 1
    info = scene.admin.job(job.id)
    assert (info.state, info.queue) == ("scheduled", "slow")
