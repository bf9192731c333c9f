"""How groups of jobs share a server's room and its idle workers."""

import math
import random
from collections import Counter

import pytest

from stoker.server.claiming.capacity import Budget, Capacity, Cost, Group
from stoker.values.runs import Lane
from stoker.values.task_spec import Mode
from tests.support.claiming import Claims

LANE = Lane("any", "task", 0)
GROUPS = [Group(mode, queue) for mode in Mode for queue in (None, "ocr", "video")]


def slow(group, may_wait=False):
    return Cost(math.inf, 1, group, may_wait)


@pytest.mark.parametrize("seed", range(5))
def test_a_claim_takes_exactly_the_jobs_that_can_start(seed):
    chance = random.Random(seed)
    for _ in range(200):
        room = {mode: chance.randint(0, 6) for mode in Mode}
        idle = {queue: chance.randint(0, 3) for queue in (None, "ocr", "video")}
        vacancies = {queue: chance.randint(0, 2) for queue in ("ocr", "video")}
        running = {each for each in GROUPS if each.mode != Mode.PLAIN and chance.random() < 0.3}
        budgets = {group: Budget(99, has_worker=group in running) for group in GROUPS}
        capacity = Capacity(budgets, room, idle, vacancies).copy()

        def can_start(jobs, room=room, idle=idle, vacancies=vacancies, running=running):
            by_mode, workers = Counter(), Counter()
            for group, count in (+jobs).items():
                by_mode[group.mode] += count
                workers[group.queue] += count if group.mode == Mode.PLAIN else group not in running
            adopted = {queue: max(workers[queue] - idle[queue], 0) for queue in vacancies}
            return (
                all(by_mode[mode] <= room[mode] for mode in Mode)
                and all(adopted[queue] <= vacancies[queue] for queue in vacancies)
                and workers[None] + sum(adopted.values()) <= idle[None]
            )

        taken = Counter()
        for group in chance.choices(GROUPS, k=12):
            wanted = chance.randint(1, 4)
            taken[group] += (fit := capacity.take(LANE, slow(group), wanted))
            assert can_start(taken)
            assert fit == wanted or not can_start(taken + Counter([group]))


def test_only_a_job_that_may_wait_is_claimed_for_a_thread_that_is_about_to_be_free():
    group = Group(Mode.THREADED)
    budgets = {group: Budget(free=1, has_worker=True, ending=5)}
    capacity = Capacity(budgets, {Mode.THREADED: 1}, {None: 0})
    assert capacity.copy().take(LANE, slow(group), 10) == 1
    assert capacity.copy().take(LANE, slow(group, may_wait=True), 10) == 6


@pytest.mark.parametrize(("vacancies", "holds_up_others"), [(0, False), (1, True)])
def test_a_queue_at_its_limit_holds_up_no_other(vacancies, holds_up_others):
    ocr, others = Group(Mode.PLAIN, "ocr"), Group(Mode.PLAIN)
    budgets = {ocr: Budget(0), others: Budget(0)}
    capacity = Capacity(budgets, {Mode.PLAIN: 2}, {None: 0, "ocr": 0}, {"ocr": vacancies})
    assert (others in capacity.rivals(ocr)) is holds_up_others


@pytest.mark.parametrize("has_worker", [False, True])
def test_threads_that_have_all_of_a_queues_workers_yield_to_its_older_plain_job(has_worker):
    plain, threaded = Group(Mode.PLAIN, "ocr"), Group(Mode.THREADED, "ocr")
    budgets = {plain: Budget(0), threaded: Budget(5, has_worker=True)}
    working = {threaded, plain} if has_worker else {threaded}
    capacity = Capacity(budgets, dict.fromkeys(Mode, 5), {None: 1, "ocr": 0}, {"ocr": 0}, working)
    assert (threaded in capacity.rivals(plain)) is not has_worker


def test_threaded_jobs_that_wait_for_a_worker_hold_up_none_that_have_one():
    ocr, others = Group(Mode.THREADED, "ocr"), Group(Mode.THREADED)
    budgets = {ocr: Budget(0), others: Budget(5, has_worker=True)}
    capacity = Capacity(budgets, {Mode.THREADED: 5}, {None: 0, "ocr": 0}, {"ocr": 1})
    assert others not in capacity.rivals(ocr)


@pytest.mark.parametrize("is_working", [False, True])
def test_quick_jobs_get_a_first_worker_even_if_all_cores_are_busy(scene, is_working):
    scene.send.enqueue_many([{}] * 3)
    claims, group = Claims(scene), Group(Mode.PLAIN)
    capacity = Capacity({group: Budget(0)}, {Mode.PLAIN: 5}, {None: 0}, growth=5)
    capacity.working, capacity.mean_durations = [group] * is_working, {scene.send.name: 1e-4}
    claim = claims.planner.claim(claims.server.id, capacity)
    assert (claim.demand, claim.demand_seconds < 1) == ((3, True) if is_working else (1, False))
