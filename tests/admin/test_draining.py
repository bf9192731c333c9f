"""The time to drain, against simulated queues whose true pace is known."""

import random

import pytest

from stoker.storage.maintenance import rollups
from stoker.values.draining import Drain, Sample, estimate


def verdicts(depth, changes, cycle=0.0):
    """Second by second, what is said of a queue whose depth changes by these amounts."""
    history, said = [Sample(0, depth)], []
    for second, change in enumerate(changes, 1):
        depth += change
        said.append((*estimate([*history, Sample(second, depth)], cycle), depth))
        if change:
            history = [*history, Sample(second, depth)][-60:]
    return said


def noisy(seed, arriving, leaving, seconds):
    jitter = random.Random(seed).uniform
    return [round(arriving * jitter(0.7, 1.3) - leaving * jitter(0.8, 1.2)) for _ in range(seconds)]


@pytest.mark.parametrize(
    "before",
    [[0] * 300, [5] * 300, [5] * 8, [9000], [3000] * 3, [-20] * 30 + [0] * 20, [-20] * 30 + [900]],
    ids=["pause", "pause with arrivals", "short pause", "burst", "long burst", "mid", "mid burst"],
)
@pytest.mark.parametrize("arriving", [0, 5])
def test_a_drain_is_timed_within_seconds_of_its_start(before, arriving):
    for seed in range(3):
        said = verdicts(5000, before + noisy(seed, arriving, 20 + arriving, 80))[len(before) :]
        assert Drain.NOT_DRAINING not in [verdict for verdict, _, _ in said]
        for _, seconds, depth in said[3:]:
            assert seconds == pytest.approx(depth / 20, rel=0.4)


@pytest.mark.parametrize(
    "changes",
    [[3] * 60, [0] * 60, [-20] * 20 + [0] * 40, [-20] * 20 + [4] * 40, ([150] + [-10] * 9) * 9],
    ids=["growing", "stuck", "stuck later", "growing later", "growing in bursts"],
)
def test_a_queue_that_is_not_shrinking_is_not_draining(changes):
    assert {verdict for verdict, _, _ in verdicts(5000, changes)[-30:]} == {Drain.NOT_DRAINING}


def test_a_queue_whose_depth_only_wavers_is_not_draining():
    for seed in range(5):
        wobble = [random.Random(f"{seed} {n}").randint(0, 30) for n in range(121)]
        said = verdicts(5000, [wobble[n + 1] - wobble[n] for n in range(120)])
        assert {verdict for verdict, _, _ in said[30:]} == {Drain.NOT_DRAINING}


def test_slow_jobs_are_not_taken_for_a_stall():
    said = verdicts(400, ([-1, -3] + [0] * 118) * 8, cycle=120)
    assert Drain.NOT_DRAINING not in [verdict for verdict, _, _ in said]
    times = [(seconds, depth) for _, seconds, depth in said if seconds]
    assert len(times) > 700
    assert all(0.5 < seconds / (depth * 30) < 1.5 for seconds, depth in times)


def test_slow_jobs_on_many_workers_are_timed_before_one_of_them_has_ended():
    _, seconds, depth = verdicts(5000, [-2] * 100, cycle=600)[-1]
    assert seconds == depth / 2


def test_a_queue_says_why_it_has_no_time_to_drain(scene):
    def drain():
        return next(queue.drain for queue in scene.admin.queues() if queue.name == "default")

    other = scene.task("other")
    server = scene.server()
    assert drain() == "empty"
    scene.send.enqueue()
    other.enqueue()
    assert drain() == "measuring"
    scene.admin.pause_task("other")
    assert drain() == "partly_blocked"
    scene.end(server)
    assert drain() == "not_draining"


def test_roll_ups_give_the_pace_since_the_last_burst(scene):
    def roll_up(ago):
        with scene.writing(ago) as tx:
            rollups.roll_up(tx)

    scene.server(silent_for=100, aborted_after=600, server_timeout=1200)
    scene.send.enqueue()
    roll_up(50)
    waiting = scene.send.enqueue_many([{}] * 109)
    roll_up(45)
    for ago in (40, 30, 20, 10, 0):
        scene.admin.delete([waiting.pop().id for _ in range(10)])
        roll_up(ago)
    queue = scene.admin.queues()[0]
    assert (queue.depth, queue.time_to_drain) == (60, pytest.approx(60, rel=0.3))
