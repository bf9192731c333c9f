"""Commands to servers, their workers, and runs whose server went silent."""

import pytest
from sqlalchemy import update

from stoker.errors import ArgumentError, ConfigurationError, NotFound
from stoker.settings import Settings
from stoker.storage.queue import servers
from stoker.storage.schema import queue
from stoker.values.runs import Outcome
from stoker.values.servers import WorkerReport


def actions(scene):
    return [(entry.action, entry.target) for entry in reversed(scene.admin.audit().items)]


def overwrite(scene, table, **columns):
    with scene.writing() as tx:
        tx.execute(update(table).values(columns))


def abandoned(scene):
    """A job whose server was last heard from 2 s into its run, 45 s ago."""
    job, server = scene.send.enqueue(), scene.server(silent_for=45)
    scene.start(job, server)
    started_at = server.heartbeat_at - 2
    scene.overwrite(job, started_at=started_at, listed_at=started_at)
    return job, server


def durations(scene, job):
    [listed] = scene.admin.jobs().items
    shown = scene.admin.job(job.id)
    return [each.duration for each in (listed, shown, shown.runs[-1])]


@pytest.mark.parametrize(
    ("given", "release"), [(" 2.4.1 ", "2.4.1"), (417, "417"), ("", None), (" ", None)]
)
def test_release_is_text_or_a_build_number(given, release):
    assert Settings.load(release=given).release == release
    with pytest.raises(ConfigurationError, match="STOKER_RELEASE"):
        Settings.load(release=2.10)


def test_each_server_and_run_has_its_release(scene):
    job = scene.send.enqueue()
    for release in (None, "2.4.1"):
        scene.finish(scene.start(job, scene.server(release=release)), Outcome.RELEASED)
    assert [server.release for server in scene.admin.servers()] == [None, "2.4.1"]
    assert [run.release for run in scene.admin.job(job.id).runs] == [None, "2.4.1"]


def test_a_server_that_cannot_hear_is_given_no_command(scene):
    admin = scene.admin
    silent, dead = scene.server(silent_for=8, server_timeout=600), scene.server("dead:1")
    scene.end(dead)
    commands = (admin.quiet_server, admin.resume_server, admin.stop_server)
    for command in (*commands, lambda server: admin.resize_server(server, 3)):
        with pytest.raises(ArgumentError, match=r"has been silent.*cannot hear"):
            command(silent.id)
    # A script may give a command to all of `servers()`, which lists the dead ones too.
    assert [command(dead.id) for command in commands] == [False] * 3
    with pytest.raises(ArgumentError, match=r"is gone.*cannot hear"):
        admin.resize_server(dead.id, 3)
    assert [server.command for server in admin.servers()] == [None, None]
    assert actions(scene) == []


def test_a_lone_dead_server_is_shown_as_gone_but_goes_on_if_it_was_only_frozen(scene):
    job, server = abandoned(scene)
    [shown] = scene.admin.servers()
    assert (shown.status, shown.died, shown.presumed_dead, shown.jobs) == ("gone", True, True, 1)
    assert scene.admin.servers(gone=0) == []
    assert scene.admin.vitals().silent_servers == 0
    assert "presumed dead" in scene.admin.job(job.id).diagnosis.sentence

    with scene.writing() as tx:
        servers.beat(tx, server.id, 1, 0)
    assert [each.status for each in scene.admin.servers()] == ["alive"]
    [run] = scene.admin.job(job.id).runs
    assert (run.outcome, run.silent_since) == ("running", None)


def test_an_operator_can_declare_a_server_dead_only_after_its_timeout(scene):
    job, server = abandoned(scene)
    for early in (scene.server("a:1"), scene.server("b:2", silent_for=8, server_timeout=600)):
        with pytest.raises(ArgumentError, match="may be alive"):
            scene.admin.declare_server_dead(early.id)
    assert [scene.admin.declare_server_dead(server.id) for _ in range(2)] == [True, False]
    assert scene.state(job) == "enqueued"
    assert actions(scene) == [("declare dead", "server web-1:17")]


@pytest.mark.parametrize("ending", ["requeued", "deleted", "lost"])
def test_history_says_when_the_server_went_silent(scene, ending):
    job, server = abandoned(scene)
    assert durations(scene, job) == pytest.approx([2, 2, 2], abs=0.01)
    if ending == "lost":
        scene.end(server)
        scene.maintenance()
    else:
        (scene.admin.requeue if ending == "requeued" else scene.admin.delete)([job.id])

    def check():
        shown = scene.admin.job(job.id)
        [run] = shown.runs
        assert (run.outcome, run.duration) == (ending, pytest.approx(2, abs=0.01))
        assert run.silent_since.timestamp() == pytest.approx(server.heartbeat_at, abs=0.01)
        assert "Its server went silent" in shown.history[-1].message
        assert shown.history[-1].message.endswith("earlier, 2 s into the run.")

    # The history stays true once the server is back.
    overwrite(scene, queue.servers, heartbeat_at=server.heartbeat_at + 1000)
    check()
    # Release 0.1.0 stores no such time.
    overwrite(scene, queue.servers, heartbeat_at=server.heartbeat_at)
    overwrite(scene, queue.events, silent_since=None)
    check()


def test_a_job_that_ends_with_its_server_does_not_count_the_silence(scene):
    job, server = abandoned(scene)
    scene.overwrite(job, rescues=0)
    scene.end(server)
    scene.maintenance()
    for state, then in (("failed", scene.admin.delete), ("deleted", scene.admin.restore)):
        assert scene.state(job) == state
        assert durations(scene, job) == pytest.approx([2, 2, 2], abs=0.01)
        then([job.id])


def test_the_time_until_a_finished_job_is_deleted_is_not_its_run_time(scene):
    job = scene.succeed(scene.send.enqueue())
    at = scene.admin.job(job.id).finished_at.timestamp()
    scene.overwrite(job, started_at=at - 100, finished_at=at - 97)
    for action in (scene.admin.delete, scene.admin.restore, scene.admin.delete):
        action([job.id])
        assert durations(scene, job) == pytest.approx([3, 3, 3], abs=0.01)
        assert len(scene.admin.job(job.id).runs) == 1


def test_history_does_not_say_that_a_moved_job_began_in_its_new_queue(scene):
    job = scene.send.enqueue()
    scene.admin.edit([job.id], queue="slow")
    first, moved = scene.admin.job(job.id).history
    assert (first.message, moved.kind) == ("Enqueued.", "edited")


def test_resize_is_checked_and_audited(scene):
    admin, server = scene.admin, scene.server(workers=4)
    for bad in (0, -1, 1001, 2.5, "8", True, None):
        with pytest.raises(ArgumentError, match="whole number from 1 to 1,000"):
            admin.resize_server(server.id, workers=bad)
    assert [admin.resize_server(server.id, workers=8) for _ in range(2)] == [True, False]
    shown = admin.server("WEB-1:17")
    assert (shown.workers, shown.configured_workers, admin.headline().workers) == (8, 4, 8)
    assert actions(scene) == [("resize", "server web-1:17 from 4 to 8 workers")]

    overwrite(scene, queue.servers, configured_workers=None)
    with pytest.raises(ArgumentError, match=r"runs Stoker 0\.1\.0"):
        admin.resize_server(server.id, 2)
    admin.stop_server(server.id)
    with pytest.raises(ArgumentError, match="is stopping"):
        admin.resize_server(server.id, 2)
    with pytest.raises(NotFound):
        admin.resize_server(99, 2)


def test_a_dead_server_keeps_its_last_report_and_one_that_shut_down_does_not(scene):
    job, dead, stopped = scene.send.enqueue(), scene.server("a:1"), scene.server("b:2")
    report = WorkerReport(41, "busy", "plain", 99.5, 2**30, 2, [(job.id, 7.0), (999, 1.0)])
    with scene.writing() as tx:
        for server in (dead, stopped):
            servers.beat(tx, server.id, 1, 0, workers=[report])
        servers.deregister(tx, stopped.id)
    with scene.writing() as tx:
        servers.declare_dead(tx, servers.by_id(tx, [dead.id])[dead.id])
    [worker] = scene.admin.server("A:1").pool
    assert (worker.pid, worker.cpu, worker.memory) == (41, 99.5, 2**30)
    assert [(each.id, each.task) for each in worker.jobs] == [
        (job.id, scene.send.name),
        (999, None),
    ]
    assert scene.admin.server(stopped.id).pool == []
