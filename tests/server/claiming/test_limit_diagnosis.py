"""A claim and the diagnosis must agree about limits, whatever a deploy changes."""

import random
from dataclasses import replace

import pytest

from stoker.server.claiming.key_search import KeySearch
from stoker.server.claiming.key_updates import KeyUpdates
from stoker.server.claiming.limiter import Limiter
from stoker.server.claiming.sharing import SharesReader
from stoker.storage.queue import limits, tasks
from stoker.storage.queue.lanes import Range
from stoker.storage.queue.running import RunningJobs
from stoker.values.runs import Lane
from stoker.values.task_spec import Rate
from tests.server.claiming.test_shared_limits import knowing

LANE = Lane("default", "sync", 0)


@pytest.fixture
def sync(scene):
    return scene.task("sync", concurrency=1, limit_key="{shop}")


def deploy(scene, task, concurrency=None, rate=None, limit_key=None):
    rate = rate and Rate.parse(rate)
    spec = replace(task.spec, concurrency=concurrency, rate=rate, limit_key=limit_key)
    with scene.writing() as tx:
        tasks.declare(tx, "shop", [tasks.TaskDeclaration(spec, {}, {})])
    return spec


def enqueue(scene, task, key):
    """A key of None gives a job from code that had no `limit_key`."""
    job = task.enqueue(shop=key or "")
    scene.overwrite(job, limit_key=key)
    return job


def use_up(scene, task, key, how):
    if how == "rate":
        with scene.writing() as tx:
            limits.record_starts(tx, [(task.name, Rate.parse("1/h"), key or "")])
        return
    job = enqueue(scene, task, key)
    if how == "running":
        scene.start(job)
    else:
        scene.start(job, scene.server("silent:1", silent_for=7, server_timeout=600))
        scene.admin.delete([job.id])


def claimable(scene, spec):
    with scene.writing() as tx:
        kept = RunningJobs(), KeySearch(), KeyUpdates({}), SharesReader()
        limiter = Limiter(tx, {spec.name: spec}, *kept)
        return {job.id for job in limiter.candidates({LANE: Range()}, {LANE: 50}, ())[LANE]}


def diagnosed_as_limited(scene):
    waiting = scene.admin.jobs("enqueued").items
    return {job.id for job in waiting if job.diagnosis.code == "limited"}


USES = [("running", {"concurrency": 1}), ("held", {"concurrency": 1}), ("rate", {"rate": "1/h"})]


@pytest.mark.parametrize(("how", "limit"), USES)
def test_every_old_key_counts_after_a_deploy_drops_limit_key(scene, sync, how, limit):
    scene.server()
    use_up(scene, sync, "a", how)
    waiting = [enqueue(scene, sync, key) for key in ("a", "b", None)]
    spec = deploy(scene, sync, **limit)
    assert claimable(scene, spec) == set()
    assert diagnosed_as_limited(scene) == {job.id for job in waiting}
    assert "limit key" not in scene.admin.job(waiting[0].id).diagnosis.sentence


@pytest.mark.parametrize("seed", range(3))
def test_job_is_diagnosed_as_limited_exactly_when_a_claim_refuses_it(scene, sync, seed):
    choose = random.Random(seed).choice
    keys = ("a", "b", "c", None)
    scene.server()
    waiting = {enqueue(scene, sync, key).id for key in keys}
    seen = set()
    for _ in range(8):
        use_up(scene, sync, choose(keys), choose(["running", "held", "rate"]))
        for _ in range(4):
            concurrency = choose([None, 1, 2, 4])
            rate = choose(["1/h", "2/h", "4/h", *([None] if concurrency else [])])
            spec = deploy(scene, sync, concurrency, rate, choose([None, "{shop}"]))
            refused = waiting - claimable(scene, spec)
            assert diagnosed_as_limited(scene) == refused, spec
            seen.add(len(refused))
    assert {0, len(waiting)} < seen


@pytest.mark.parametrize("seed", range(2))
def test_claims_and_diagnoses_agree_with_a_model_of_shared_limits(scene, seed):
    rng = random.Random(seed)
    sizes = {"slots": 3, "starts": 9, "both": 2}
    shared = [
        scene.app.limit("slots", concurrency=3),
        scene.app.limit("starts", rate="9/h"),
        scene.app.limit("both", concurrency=2, rate="100/h"),
    ]
    own = [{}, {"concurrency": 1}, {"concurrency": 1, "limit_key": "{shop}"}]
    made = [
        scene.task(f"task_{n}", limits=rng.sample(shared, rng.randint(1, 2)), **own[n % 3])
        for n in range(5)
    ]
    servers = [knowing(scene, *part) for part in (made[:3], made[2:])]
    waiting, running, started = {}, {}, []

    def has_room(spec, shop):
        holders = list(running.values())
        alike = [
            each for each in holders if each[0] == spec and (each[1] == shop or not spec.limit_key)
        ]
        return len(alike) < (spec.concurrency or 99) and all(
            sum(limit in each.limits for each, _ in (holders if limit.concurrency else started))
            < sizes[limit.name]
            for limit in spec.limits
        )

    for _ in range(25):
        task, shop = rng.choice(made), rng.choice("ab")
        waiting[task.enqueue(shop=shop).id] = task.spec, shop
        for run in rng.choice(servers).claim(rng.randint(1, 3)).runs:
            assert has_room(*waiting[run.job_id])
            running[run] = waiting.pop(run.job_id)
            started.append(running[run])
        assert diagnosed_as_limited(scene) == {
            k for k, job in waiting.items() if not has_room(*job)
        }
        if running and rng.random() < 0.6:
            scene.finish(run := rng.choice(list(running)))
            del running[run]
    assert waiting
    assert len(started) > 5
