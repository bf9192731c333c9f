"""A claim and the diagnosis must agree about limits, whatever a deploy changes."""

import random
from dataclasses import replace

import pytest

from stoker.server.claiming.key_search import KeySearch
from stoker.server.claiming.limiter import Limiter
from stoker.server.claiming.sharing import SharesReader
from stoker.storage.queue import limits, tasks
from stoker.storage.queue.lanes import Range
from stoker.values.runs import Lane
from stoker.values.task_spec import Rate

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
        limiter = Limiter(tx, {spec.name: spec}, limits.RunningJobs(), KeySearch(), SharesReader())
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


@pytest.mark.parametrize(("how", "limit"), USES)
def test_old_jobs_share_one_limit_after_a_deploy_adds_limit_key(scene, sync, how, limit):
    scene.server()
    use_up(scene, sync, None, how)
    old, new = enqueue(scene, sync, None), enqueue(scene, sync, "a")
    spec = deploy(scene, sync, limit_key="{shop}", **limit)
    assert (claimable(scene, spec), diagnosed_as_limited(scene)) == ({new.id}, {old.id})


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
