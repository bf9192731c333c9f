"""What maintenance does after the database's clock has been set back."""

import time

import pytest

from stoker.scheduling.recurrence import Recurrence
from tests.support.machine import until

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
MIDNIGHT = 1_800_057_600
HOUR = 3600


@pytest.mark.parametrize(
    ("rule", "waits_after", "goes_on_after"),
    [
        ({"every": 5}, 9, 11),
        ({"every": "1d"}, 9, 11),
        ({"cron": "* * * * *"}, 590, 610),
        ({"cron": "0 0 * * *"}, 3 * HOUR, 3 * HOUR + 1),
    ],
)
def test_a_schedule_waits_only_after_a_small_step(rule, waits_after, goes_on_after):
    recurrence = Recurrence.of(**rule)
    next_at = recurrence.next_after(MIDNIGHT)
    assert not recurrence.is_too_far_ahead(next_at, MIDNIGHT - waits_after)
    assert recurrence.is_too_far_ahead(next_at, MIDNIGHT - goes_on_after)


def test_due_times_from_a_wrong_clock_are_brought_back(scene, upkeep):
    scene.app.recurring("often", scene.send, every=60)
    scene.app.recurring("daily", scene.send, cron="@daily")
    server = upkeep(scene)
    server.sql("UPDATE stoker_schedules SET next_at = next_at + 365 * 86400")
    server.maintenance._bring_back_schedules(server.server)
    waits = {
        name: at - time.time()
        for name, at in server.sql("SELECT name, next_at FROM stoker_schedules")
    }
    assert waits["often"] <= 60 and waits["daily"] <= 86400


@on_sqlite
def test_a_running_server_notices_the_step_and_its_schedules_go_on(scene, upkeep):
    scene.app.recurring("beat", scene.send, every=1, overlap="allow")
    server = upkeep(scene)
    server.maintenance.set_server(server.server)
    server.maintenance.start()
    try:
        until(server.states)
        scene.database.dialect.skew = -HOUR
        until(lambda: server.sql(f"SELECT 1 FROM stoker_jobs WHERE due_at < {time.time() - 600}"))
    finally:
        server.maintenance.stop()


@on_sqlite
def test_after_a_small_step_no_time_fires_twice_and_doctor_says_why(scene, upkeep):
    scene.app.recurring("beat", scene.send, cron="* * * * * *", overlap="allow")
    server, clock = upkeep(scene), scene.database.dialect
    clock.skew = 120
    server.step()
    clock.skew = 5
    server.maintenance._bring_back_schedules(server.server)
    assert not server.step()
    [problem] = [each for each in scene.admin.attention() if each.kind == "late_schedule"]
    assert "clock was set back" in problem.sentence


def test_a_child_with_no_delay_does_not_wait_for_the_clock(scene, upkeep):
    child = scene.send.using(after=scene.succeed(scene.send.enqueue())).enqueue()
    ahead = time.time() + HOUR
    scene.overwrite(child, created_at=ahead, due_at=ahead, listed_at=ahead)
    upkeep(scene).settle()
    assert child.state == "enqueued"
