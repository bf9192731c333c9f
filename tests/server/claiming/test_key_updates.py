"""A server applies a limit as its own code defines it, whichever code enqueued the jobs."""

import pytest
from pydantic import SecretStr

from stoker.server.claiming import key_updates
from stoker.storage.queue import reserved_tasks
from tests.support.claiming import Claims
from tests.support.scene import ids


def deploy(scene, region="eu", **options):
    def sync(shop: int, user: int = 0, region: str = region, pin: SecretStr | None = None): ...

    scene.app.registry.tasks.pop("sync", None)
    return scene.app.task(name="sync", **options)(sync)


@pytest.mark.parametrize("before", [None, "{user}", "shop-{shop}"])
def test_old_jobs_count_under_the_new_key(scene, before):
    old = deploy(scene, concurrency=9, limit_key=before)
    running = old.enqueue(shop=1, user=1)
    scene.start(running)
    waiting = [old.enqueue(shop=shop, user=2) for shop in (1, 2, 2)]
    new = deploy(scene, concurrency=1, limit_key="{shop}")
    later = [new.enqueue(shop=1), new.enqueue(shop=3), old.enqueue(shop=3), old.enqueue(shop=4)]
    assert Claims(scene).ids() == ids(waiting[1], later[1], later[3])
    assert scene.admin.job(running.id).limit_key == "1"
    assert scene.admin.job(waiting[0].id).diagnosis.code == "limited"


def test_old_and_new_servers_each_keep_their_own_limit(scene):
    by_shop = deploy(scene, concurrency=1, limit_key="{shop}")
    old = Claims(scene)
    deploy(scene, concurrency=1, limit_key="{user}")
    new = Claims(scene)
    first, same_shop, same_user, _ = (
        by_shop.enqueue(*call) for call in [(1, 1), (1, 2), (2, 1), (1, 1)]
    )
    assert [old.ids(1), new.ids(), old.ids(), new.ids()] == [
        *([job.id] for job in (first, same_shop, same_user)),
        [],
    ]


def test_a_changed_default_changes_the_key(scene):
    waiting = deploy(scene, concurrency=1, limit_key="{region}").enqueue(1)
    deploy(scene, region="us", concurrency=1, limit_key="{region}").enqueue(2, region="us")
    assert Claims(scene).ids() == [waiting.id]


def test_a_secret_stays_out_of_a_new_key(scene):
    old = deploy(scene).enqueue(1, pin=SecretStr("4711-x"))
    deploy(scene, concurrency=1, limit_key="{pin}").enqueue(2, pin=SecretStr("4711-x"))
    assert Claims(scene).ids() == [old.id]
    assert "4711-x" not in scene.admin.job(old.id).limit_key


def test_jobs_that_lack_the_argument_keep_their_key_or_share_one(scene):
    unkeyed = scene.app.task_named("sync", allow_undeclared=True).enqueue_many([{}, {}])
    renamed = scene.task("sync", concurrency=1, limit_key="{store}").enqueue(store=7)
    deploy(scene, concurrency=1, limit_key="{shop}").enqueue(7)
    assert Claims(scene).ids() == ids(unkeyed[0], renamed)


@pytest.mark.parametrize("fair_key", [None, "{user}"])
def test_a_job_with_no_key_is_found_behind_a_backlog(scene, monkeypatch, fair_key):
    monkeypatch.setattr(key_updates, "_STRETCH", 100)
    old = deploy(scene)
    first, *_, other = old.enqueue_many([{"shop": 1}] * 250 + [{"shop": 2}])
    deploy(scene, concurrency=1, limit_key="{shop}", fair_key=fair_key)
    claims = Claims(scene)
    assert [each for _ in range(4) for each in claims.ids()] == ids(first, other)
    late = old.enqueue(shop=3)
    assert claims.ids() == [late.id]


@pytest.mark.parametrize("before", [None, "{user}"])
def test_recent_starts_count_under_the_new_key(scene, before):
    old = deploy(scene, rate="9/h", limit_key=before)
    scene.succeed(old.enqueue(shop=1, user=1))
    scene.fail(old.enqueue(shop=1, user=2), retry_in=60)
    scene.start(old.enqueue(shop=2, user=2))
    new = deploy(scene, rate="2/h", limit_key="{shop}")
    jobs = [new.enqueue(shop) for shop in (1, 2, 2)]
    assert Claims(scene).ids() == [jobs[1].id]


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_longer_period_counts_earlier_starts(scene, is_shared):
    def with_rate(rate):
        scene.app._limits.clear()
        shared = {"limits": [scene.app.limit("api", rate=rate)]}
        return deploy(scene, **shared if is_shared else {"rate": rate})

    old = with_rate("5/m")
    for ago in (4000, 600):
        scene.start(old.enqueue(1), ago=ago)
    jobs = with_rate("2/h").enqueue_many([{"shop": 1}] * 2)
    assert Claims(scene).ids() == [jobs[0].id]


def test_the_previous_release_is_kept_from_a_task_whose_keys_change(scene):
    for template, expected in (("{shop}", set()), ("{shop}", set()), ("{user}", {"sync"})):
        deploy(scene, concurrency=1, limit_key=template)
        scene.server()
        with scene.writing() as tx:
            assert reserved_tasks.reserved(tx) == expected
