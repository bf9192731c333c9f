"""What claiming costs across a network, counted at a proxy."""

import random
import time
from collections import Counter

import pytest

from stoker.server.claiming.blocked import BlockedLanes
from stoker.server.claiming.capacity import MOST_BYTES, size_of
from stoker.server.claiming.limiter import Block
from stoker.values.runs import Lane
from tests.support.claiming import Claims
from tests.support.machine import until

on_postgres = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


def cost_of_a_claim(claims, proxy, *arguments, **options):
    """The jobs, round trips and statements of a claim that is not the server's first."""
    for _ in range(3):
        proxy.reset_counts()
        runs = claims.claim(*arguments, **options).runs
    return len(runs), proxy.round_trips, len(proxy.statements)


@on_postgres
@pytest.mark.parametrize(
    ("options", "round_trips"),
    [
        ({}, 3),
        ({"rescues": 0}, 3),
        ({"concurrency": 100}, 3),
        ({"rate": "100/h"}, 4),
        ({"concurrency": 100, "rate": "100/h", "limit_key": "{user}"}, 5),
        ({"limits": {"concurrency": 200}}, 3),
        ({"limits": {"concurrency": 200, "rate": "200/h"}, "concurrency": 100}, 4),
    ],
)
def test_a_claim_from_many_tasks_takes_a_few_round_trips(scene, proxy, options, round_trips):
    def function(user: int): ...

    def define(n, limits=None, **own):
        shared = [scene.app.limit(name, **limits) for name in ("all", f"n{n % 9}") if limits]
        return scene.app.task(name=f"task_{n}", limits=shared, **own)(function)

    tasks = [define(n, **options) for n in range(40)]
    for key in range(4):
        for task in tasks:
            task.enqueue(key)
    jobs, trips, statements = cost_of_a_claim(Claims(scene, proxy), proxy, 40)
    assert (jobs, trips <= round_trips, statements < 20) == (40, True, True), proxy.exchanges


@on_postgres
def test_a_distant_database_sends_the_next_heads_along_with_a_claim(scene, proxy):
    scene.send.enqueue_many([{}] * 100)
    proxy.delay = 0.02
    claims = Claims(scene, proxy)
    trips = [cost_of_a_claim(claims, proxy, 1)[1] for _ in range(5)]
    assert min(trips) == 1


def test_a_concurrency_slot_is_refilled_in_four_round_trips(remote, proxy):
    tasks = remote.define("@app.task(concurrency=1)\ndef limited(): pass", workers=2)
    remote.server("--database", proxy.route(remote.url))
    for job in tasks.limited.enqueue_many([{}] * 20):
        job.wait(30)
    proxy.reset_counts()
    tasks.limited.enqueue_many([{}] * 200)[-1].wait(60)
    # Heartbeats and maintenance come by the second, so they make none of the commonest exchanges.
    kinds = Counter(map(tuple, proxy.exchanges))
    assert 400 <= sum(count for count in kinds.values() if count > 60) <= 4.25 * 200


def test_checks_for_stop_requests_do_not_starve_claims(remote, proxy):
    tasks = remote.define("@app.task\ndef long(): hold('long')\n@app.task\ndef quick(): pass")
    remote.server("--database", proxy.route(remote.url))
    long = tasks.long.enqueue()
    until(lambda: long.state == "processing")
    tasks.quick.enqueue().wait(30)
    # A check now takes longer than the interval between checks.
    proxy.delay = 0.2
    proxy.reset_counts()
    tasks.quick.enqueue().wait(30)
    assert sum("stoker_stacks" in text for text in proxy.statements) < 15


@pytest.mark.parametrize("seed", range(3))
def test_jobs_of_many_lanes_are_claimed_by_priority_and_age(scene, seed):
    rng = random.Random(seed)
    tasks = [scene.task(f"task_{n}") for n in range(rng.choice([2, 7, 30]))]
    jobs = []
    for _ in range(40):
        priority = rng.choice([0, 0, 0, 1])
        added = rng.choice(tasks).using(priority=priority).enqueue_many([{}] * rng.randint(1, 30))
        jobs += [(-priority, job.id) for job in added]
    claims, claimed = Claims(scene), []
    durations = {task.name: 1e-5 for task in tasks}
    while ids := claims.ids(rng.randint(1, 5), prefetch=rng.choice([0, 200]), durations=durations):
        claimed += ids
    assert claimed == [job_id for _, job_id in sorted(jobs)]


def test_unmeasured_tasks_are_prefetched_if_the_last_ones_measured_were_quick(scene):
    scene.send.enqueue_many([{}] * 200)
    claims = Claims(scene)
    quick = {f"task_{n}": 1e-4 for n in range(30)}
    assert len(claims.ids(2, prefetch=100, durations=quick | {"slow": 5})) == 2
    assert len(claims.ids(2, prefetch=100, durations=quick)) == 100


def test_a_claim_is_bounded_in_bytes_even_if_jobs_are_larger_than_those_before(scene):
    scene.send.enqueue_many([{}] * 5)
    large = scene.send.enqueue_many([{"load": "x" * 900_000}] * 40)
    claims, quick = Claims(scene), {scene.send.name: 1e-5}
    assert len(claims.ids(5)) == 5
    surprised, prepared = (claims.claim(1, prefetch=1_000, durations=quick) for _ in range(2))
    assert surprised.left_some
    assert size_of(surprised.runs) < 2 * MOST_BYTES + 2**20
    assert size_of(prepared.runs) < MOST_BYTES + 2**20
    ids = [run.job_id for run in surprised.runs + prepared.runs]
    assert ids == [job.id for job in large[: len(ids)]]


@pytest.mark.parametrize("work", ["pass", "time.sleep(0.002)"], ids=["large", "blocking"])
def test_async_jobs_are_not_claimed_faster_than_their_loop_starts_them(local, work):
    tasks = local.define(f"@app.task\nasync def quick(load: str): {work}")
    count, size = (200, 500_000) if work == "pass" else (1_000, 10)
    jobs = tasks.quick.enqueue_many([{"load": "x" * size}] * count)
    local.server()
    until(lambda: tasks.app.admin.counts()["succeeded"] == len(jobs), 90)
    with local.sqlite() as connection:
        assert connection.execute("SELECT avg(run) FROM stoker_jobs").fetchone()[0] < 2


def keyed_backlog(scene, rate, keys):
    """Each key has used up its rate, and has a job waiting."""

    def function(user: str): ...

    task = scene.app.task(name="keyed", rate=rate, limit_key="{user}")(function)
    claims = Claims(scene)
    task.enqueue_many({"user": f"{n:05}"} for n in range(keys))
    while claims.ids(1_000):
        pass
    return task, claims, task.enqueue_many({"user": f"{n:05}"} for n in range(keys))


def test_a_fresh_key_is_found_at_once_behind_many_blocked_ones(scene):
    task, claims, _ = keyed_backlog(scene, "1/h", 3_000)
    assert claims.ids() == []
    fresh = task.enqueue_many([{"user": "zzz"}] * 2)
    # It is not forgotten if there is no worker for it just then.
    assert claims.ids(0) == []
    assert claims.ids() == [fresh[0].id]


def test_a_key_is_found_as_soon_as_its_rate_allows_another_start(scene):
    _, claims, waiting = keyed_backlog(scene, "1/h", 3_000)
    assert claims.ids() == []
    with scene.writing() as tx:
        tx.connection.exec_driver_sql(
            f"UPDATE stoker_permits SET expires_at = {tx.now!r} WHERE limit_key = '02900'"
        )
    time.sleep(0.002)
    assert claims.ids() == [waiting[2_900].id]


def test_blocked_keys_are_checked_quickly_only_until_all_have_been_seen(scene):
    _, claims, _ = keyed_backlog(scene, "1/h", 1_000)
    blocks = [block for _ in range(12) for block in claims.claim().blocks.values()]
    assert (blocks[0].has_unchecked_keys, blocks[-1].has_unchecked_keys) == (True, False)


def test_a_blocked_lane_is_left_out_until_something_may_have_freed_it():
    rate, slots = Lane("q", "rate", 0), Lane("q", "slots", 0)
    blocked = BlockedLanes()

    def block():
        blocked.begin_claim(0)
        blocked.end_claim({rate: Block(30, is_certain=True), slots: Block()}, 0.001, (), 0)

    block()
    assert blocked.begin_claim(0.1) == {rate, slots}
    assert (blocked.begin_claim(0.3), blocked.begin_claim(31)) == ({rate}, set())
    block()
    blocked.database_changed()
    assert blocked.begin_claim(0.1) == {rate}
    block()
    blocked.slots_freed({"rate", "slots"})
    assert blocked.begin_claim(0.001) == {rate}


def test_blocked_rate_limits_add_nothing_to_other_claims(remote, proxy):
    source = "@app.task\ndef quick(): pass\n"
    source += "limited = [app.task(name=f'n{n}', rate='1/h')(lambda: None) for n in range(25)]"
    source += "\nshared = [app.limit('shared', rate='25/h')]\n"
    source += "limited += [app.task(name=f's{n}', limits=shared)(lambda: None) for n in range(25)]"
    tasks = remote.define(source)
    for task in tasks.limited:
        task.enqueue_many([{}] * 5)
    remote.server("--database", proxy.route(remote.url))
    until(lambda: tasks.app.admin.counts()["succeeded"] == 50)
    tasks.quick.enqueue().wait(30)
    proxy.reset_counts()
    for _ in range(20):
        tasks.quick.enqueue().wait(30)
    assert sum("stoker limit" in text for text in proxy.statements) == 0


def test_the_blocked_lanes_of_one_task_come_back_together():
    urgent, bulk = Lane("urgent", "mail", 0), Lane("bulk", "mail", 0)
    blocked = BlockedLanes()
    blocked.end_claim({urgent: Block(1.01, True), bulk: Block(1, True)}, 0.001, (), 0)
    assert (blocked.begin_claim(0.9), blocked.begin_claim(1)) == ({urgent, bulk}, set())


def test_a_result_of_any_task_of_a_shared_limit_brings_its_lanes_back():
    charge, other = Lane("q", "charge", 0), Lane("q", "other", 0)
    blocked = BlockedLanes()
    blocked.end_claim({charge: Block(shared_by=("charge", "refund")), other: Block()}, 0.001, (), 0)
    blocked.slots_freed({"refund"})
    assert blocked.begin_claim(0.001) == {other}
