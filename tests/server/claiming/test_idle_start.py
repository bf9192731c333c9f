"""An idle server claims a job from the lane that its notification names, and reads no heads."""

from contextlib import closing

import pytest

from stoker.values.runs import Lane
from tests.support.claiming import Claims
from tests.support.machine import until

pytestmark = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


def lane_of(task):
    return Lane(task.spec.queue, task.name, 0)


def idle(scene, proxy=None, **options):
    claims = Claims(scene, proxy, **options)
    assert claims.ids() == []
    return claims


def test_a_notification_names_the_lane_of_a_single_job_that_is_due(scene, monkeypatch):
    monkeypatch.setattr(scene.database.dialect, "should_wake", lambda: True)
    with closing(scene.database.changes()) as changes:
        news = filter(None, changes)
        next(news)
        scene.send.using(queue="mail").enqueue()
        assert next(news) == Lane("mail", scene.send.name, 0)
        scene.send.using(delay=60).enqueue()
        assert next(news) is True
        scene.send.enqueue_many([{}, {}])
        assert next(news) is True


def test_an_announced_job_is_claimed_in_one_round_trip(scene, proxy):
    claims = idle(scene, proxy)
    for _ in range(3):
        job = scene.send.enqueue()
        proxy.reset_counts()
        assert claims.ids(announced=lane_of(scene.send)) == [job.id]
    assert proxy.round_trips == 1


def test_an_announced_job_overtakes_no_job_of_another_lane(scene):
    first, second = scene.task("a"), scene.task("b")
    claims = idle(scene)
    for earlier, announced in ((first, second), (second, first)):
        made = [earlier.enqueue().id, announced.enqueue().id]
        assert claims.ids(1, announced=lane_of(announced)) + claims.ids(1) == made
        assert claims.ids() == []


def test_an_announced_job_waits_for_its_queue_its_limit_and_a_pause(scene):
    limited = scene.task("limited", concurrency=1)
    claims = idle(scene, queues=["default"])
    other = scene.send.using(queue="other").enqueue()
    assert claims.ids(announced=lane_of(scene.send)._replace(queue="other")) == []
    scene.admin.delete([other.id])

    assert claims.ids() == []
    scene.admin.pause_task(scene.send.name)
    paused = scene.send.enqueue()
    assert claims.ids(announced=lane_of(scene.send)) == []
    scene.admin.delete([paused.id])

    assert claims.ids() == []
    made = limited.enqueue_many([{}, {}])
    assert claims.ids(announced=lane_of(limited)) == [made[0].id]


def test_a_server_claims_by_the_notification(project, proxy):
    tasks = project.define("@app.task\ndef quick(): pass")
    project.server("--database", proxy.route(project.url))

    def skips_the_heads():
        tasks.quick.enqueue().wait(30)
        return any("handling DESC" in text for text in proxy.statements)

    until(skips_the_heads)
