"""A clearing says why its alert ended."""

import pytest

from stoker.admin.alerts import endings
from stoker.storage.maintenance import schedules
from stoker.storage.queries import upkeep
from stoker.storage.queue import servers
from stoker.storage.schema import queue
from stoker.storage.schema.schedules import schedules as schedule_table
from stoker.values.alerts import AlertKind
from stoker.values.servers import FailingStep
from tests.admin.alerts.world import DECLINED, on_both_databases, settle

BLOCKER = upkeep.VacuumBlocker("transaction", "7", "ann", "psql", 86400, True, 0)


@pytest.fixture
def ending(world, hook):
    """Open an alert, make a change, and return the heading and first line of its clearing."""
    watcher = world.watcher(hook.url)

    def after(change, label):
        settle(watcher)
        change()
        settle(watcher)
        _, clearing = (each for each in hook.messages if label in each["title"])
        line = clearing["message"].partition("\n")[0]
        heading = clearing["title"].split(": ")[1]
        (past,) = (each for each in world.alerts().past if each.kind.label == label)
        assert past.ending.sentence == line
        assert clearing["type"] == ("warning" if past.ended_unfixed else "success")
        return f"{heading}: {line}"

    return after


def beat(world, *failing):
    with world.database.write() as tx:
        servers.beat(tx, world.server.id, 0, 0, failing).server()


def add_schedule(world):
    world.app.recurring("prices", world.charge, every=3600)
    with world.database.write() as tx:
        schedules.save(tx, "default", list(world.app.registry.schedules.values()), in_code=False)


def test_every_kind_of_alert_has_its_endings():
    assert endings._BY_KIND.keys() == set(AlertKind) - {AlertKind.TEST}


@on_both_databases
def test_a_server_that_never_came_back_is_not_called_fixed(world, ending):
    world.silence(world.server)
    assert ending(lambda: world.give_up_on(world.server), "Server died") == (
        "Closed, not fixed: Server web-1 has not come back, and nothing has replaced it. "
        "No server is running."
    )


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (beat, "is sending heartbeats again"),
        (lambda w: w.stop_server(w.server), "came back, and has since shut down"),
        (lambda w: (w.declare_dead(w.server), w.start_server("web-1")), "has started again"),
        (
            lambda w: (w.declare_dead(w.server), w.start_server("web-2")),
            "did not come back, but web-2 has replaced it",
        ),
    ],
)
def test_a_silent_server(world, ending, change, said):
    world.silence(world.server)
    assert ending(lambda: change(world), "Server died") == f"Cleared: Server web-1 {said}."


def test_one_new_server_replaces_only_one_of_two_that_died_together(world):
    watcher = world.watcher()
    dead = [world.server, world.start_server("web-2")]
    world.age(queue.servers, None, 10, "started_at")
    for server in dead:
        world.silence(server)
        world.declare_dead(server)
    settle(watcher)
    for name, still_open in (("web-3", 1), ("web-4", 0)):
        world.start_server(name)
        settle(watcher)
        assert len(world.alerts().open) == still_open
    assert [each.ending.sentence for each in world.alerts().past] == [
        "Server web-1 did not come back, but web-4 has replaced it.",
        "Server web-2 did not come back, but web-3 has replaced it.",
    ]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda w: w.start_server("web-2"), "Server web-2 now serves the queue."),
        (lambda w: w.app.admin.pause_queue("default"), "paused the queue, with 1 job waiting."),
        (lambda w: w.app.admin.delete([1]), "any more, but nothing serves the queue."),
    ],
)
def test_an_unserved_queue(world, ending, change, said):
    world.stop_server(world.server)
    world.charge.enqueue()
    assert ending(lambda: change(world), "Queue unserved").endswith(said)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda w: w.start(0), "Cleared: No job is enqueued there any more."),
        (lambda w: w.stop_server(w.server), "Closed, not fixed: Its jobs still wait, and no"),
    ],
)
def test_a_queue_that_was_behind(world, ending, change, said):
    world.charge.enqueue()
    world.age(queue.jobs, None, 7200, "due_at")
    assert ending(lambda: change(world), "Queue behind").startswith(said)


def test_deleting_failed_jobs_does_not_claim_a_fix(world, ending):
    ids = world.fail()
    assert "does not show that the cause is fixed" in ending(
        lambda: world.app.admin.delete(ids), "Jobs failed"
    )


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda w: w.end(w.start(20)), "Cleared: Its latest attempts mostly succeed."),
        (lambda w: w.app.admin.delete([1, 2, 3]), "Closed, not fixed: None of its jobs waits"),
    ],
)
def test_a_failing_task(world, ending, change, said):
    world.fail(3, retry_in=600)
    assert ending(lambda: change(world), "Task failing").startswith(said)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda w, runs: w.end(runs), "Cleared: The job has succeeded."),
        (lambda w, runs: w.end(runs, DECLINED), "Closed, not fixed: The job has failed."),
        (lambda w, runs: w.end(runs, DECLINED, 60), "Closed, not fixed: That run ended without"),
        (lambda w, _: w.silence(w.server), "Closed, not fixed: The run never ended."),
    ],
)
def test_an_overdue_run(world, ending, change, said):
    runs = world.start()
    world.age(queue.jobs, None, 7200, "started_at", "listed_at")
    assert ending(lambda: change(world, runs), "Run overdue").startswith(said)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda w: w.age(schedule_table, 1, -7200, "next_at"), "is on time again"),
        (lambda w: w.app.admin.pause_recurring(1), "was paused, so it starts no jobs."),
        (lambda w: w.app.admin.remove_recurring(1), "was removed."),
    ],
)
def test_a_late_schedule(world, ending, change, said):
    add_schedule(world)
    world.age(schedule_table, 1, 7200, "next_at")
    found = ending(lambda: change(world), "Schedule missed")
    assert found.startswith(f"Cleared: The schedule {said}")


@pytest.mark.parametrize(
    ("earlier", "said"),
    [
        ((3, "skips_in_a_row"), "Cleared: The schedule is no longer being skipped"),
        ((7200, "next_at"), "Closed, not fixed: The schedule is now late"),
    ],
)
def test_a_schedule_that_was_skipped(world, ending, earlier, said):
    add_schedule(world)
    world.age(schedule_table, 1, -3, "skips_in_a_row")
    found = ending(lambda: world.age(schedule_table, 1, *earlier), "Schedule skipped")
    assert found.startswith(said)


@pytest.mark.parametrize(
    ("after", "said"),
    [
        (None, "Nothing holds vacuum back any more."),
        (BLOCKER._replace(age=5), "What now holds vacuum back is only 5"),
    ],
)
def test_vacuum_that_was_held_back(ending, monkeypatch, after, said):
    blockers = [BLOCKER]
    monkeypatch.setattr(upkeep, "vacuum_blocker", lambda _: blockers[-1])
    assert ending(lambda: blockers.append(after), "Vacuum held back").startswith(f"Cleared: {said}")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (beat, "Cleared: No server or dashboard reports the failure any more."),
        (lambda w: w.stop_server(w.server), "Closed, not fixed: Server web-1 stopped while"),
    ],
)
def test_a_failing_step(world, ending, change, said):
    beat(world, FailingStep("store results", 1.0, "The disk is full."))
    assert ending(lambda: change(world), "Background work failing").startswith(said)


def test_fixed_and_unfixed_alerts_never_share_a_message(world, hook):
    watcher = world.watcher(hook.url)
    runs = world.start(8)
    world.age(queue.jobs, None, 7200, "started_at", "listed_at")
    settle(watcher)
    world.end(runs[::2])
    world.end(runs[1::2], DECLINED)
    settle(watcher)
    assert hook.titles[1:3] == [
        "Closed, not fixed: Run overdue (4 alerts)",
        "Cleared: Run overdue (4 alerts)",
    ]
    assert hook.messages[2]["message"].count("The job has succeeded.") == 3
