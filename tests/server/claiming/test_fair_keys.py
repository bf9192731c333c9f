"""Tasks with a `fair_key`: within a priority, the keys with waiting jobs take turns."""

import json
import random
from collections import Counter, defaultdict
from contextlib import closing

import pytest
from sqlalchemy import text

from stoker import ArgumentError, ConfigurationError, Stoker
from stoker.server.claiming import fair_keys
from tests.support.claiming import Claims

on_postgres = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def fair_task(scene, name="fair", **options):
    return scene.task(name, fair_key="{tenant}", **options)


def add(task, **counts):
    """Keys of one letter share a hash, so they take turns in alphabetical order."""
    return task.enqueue_many({"tenant": key} for key, count in counts.items() for _ in range(count))


def tenants(claims, free, times=1, **options):
    """The tenants of the jobs that are claimed, in order, with "-" for a job that has none."""
    runs = [run for _ in range(times) for run in claims.claim(free, **options).runs]
    return "".join(json.loads(run.args).get("tenant", "-") for run in runs)


@pytest.mark.parametrize("seed", [1, 2])
def test_no_key_has_two_turns_while_another_waits(scene, seed):
    rng = random.Random(seed)
    task = fair_task(scene, **({"concurrency": 10_000} if seed == 2 else {}))
    servers = [Claims(scene), Claims(scene)]
    waiting, served_since, owner = defaultdict(list), {}, {}
    for _ in range(25):
        for _ in range(rng.choice([0, 1, 4])):
            priority = rng.choice([0, 0, 0, 1])
            keys = rng.choice([["a"] * 70, rng.choices("abcdé", k=5), rng.sample(range(90), 30)])
            added = task.using(priority=priority).enqueue_many({"tenant": key} for key in keys)
            for key, job in zip(keys, added, strict=True):
                owner[job.id] = priority, key
                waiting[priority, key].append(job.id)
                served_since.setdefault((priority, key), set())
        claimed = rng.choice(servers).ids(rng.choice([1, 3, 20, 120]))
        assert bool(claimed) == bool(waiting)
        for job_id in claimed:
            priority, _ = turn = owner[job_id]
            assert priority == max(each for each, _ in waiting)
            assert job_id == waiting[turn].pop(0)
            served_since[turn] = set()
            if not waiting[turn]:
                del waiting[turn], served_since[turn]
            for other, served in served_since.items():
                if other != turn and other[0] == priority:
                    assert turn not in served
                    served.add(turn)


def test_a_lone_key_gets_every_worker_and_a_new_key_the_next_turn(scene):
    task = fair_task(scene)
    add(task, a=500)
    claims = Claims(scene)
    assert tenants(claims, 100) == "a" * 100
    add(task, b=2)
    assert tenants(claims, 6) == "babaaa"


@on_sqlite
def test_a_stream_of_ever_higher_keys_starves_no_other(scene):
    task = fair_task(scene)
    add(task, a=100)
    claims, order = Claims(scene), ""
    for number in range(60):
        task.enqueue(tenant=f"order-{number:02}")
        order += tenants(claims, 1)
    assert order.count("a") >= 2


@pytest.mark.parametrize("free", [1, 12])
def test_the_keys_of_two_tasks_share_their_rounds(scene, free):
    add(fair_task(scene, "one"), a=200)
    add(fair_task(scene, "two"), b=60, c=60, d=60)
    assert tenants(Claims(scene), free, 12 // free) == "abcd" * 3


@pytest.mark.parametrize("free", [1, 8])
def test_a_fair_task_and_an_ordinary_one_take_turns(scene, free):
    add(fair_task(scene), a=100, b=100)
    scene.send.enqueue_many([{}] * 100)
    scene.send.using(priority=-1).enqueue(tenant="x")
    assert tenants(Claims(scene), free, 8 // free) == "a-b-" * 2


def test_jobs_stored_with_no_key_take_turns_as_one_key(scene):
    task = fair_task(scene)
    add(task, x=3, a=200, y=3)
    with scene.writing() as tx:
        tx.execute(text("UPDATE stoker_jobs SET fair_key = NULL WHERE fair_key NOT LIKE '% a'"))
    assert tenants(Claims(scene), 2, 7) == "axaxaxayayayaa"


def test_keys_that_are_at_their_limit_give_up_their_turn(scene):
    task = fair_task(scene, concurrency=2, limit_key="{tenant}")
    add(task, a=200, b=200, c=1)
    claims = Claims(scene)
    assert tenants(claims, 1, 7) == "abcab"
    add(task, d=200)
    assert tenants(claims, 5) == "dd"


def test_keys_take_turns_at_the_one_slot_of_their_task(scene):
    add(fair_task(scene, concurrency=1), a=100, b=100, c=1)
    claims, order = Claims(scene), ""
    for _ in range(5):
        (run,) = claims.claim().runs
        order += json.loads(run.args)["tenant"]
        run.started_at = run.due_at
        scene.finish(run)
    assert order == "abcab"


def test_jobs_run_before_the_index_is_built(scene):
    add(fair_task(scene), a=80, b=2)
    with scene.writing() as tx:
        tx.execute(text("DROP INDEX stoker_jobs_fair"))
    assert Counter(tenants(Claims(scene), 20, 5)) == {"a": 80, "b": 2}


@on_postgres
def test_jobs_that_another_server_is_claiming_hold_back_no_others(scene):
    add(fair_task(scene), a=100, b=1, c=100)
    claims = Claims(scene)
    with scene.writing() as tx:
        tx.execute(text("SELECT id FROM stoker_jobs WHERE id IN (1, 2, 3, 101) FOR UPDATE"))
        assert sorted(claims.ids(7)) == [4, 5, 6, 102, 103, 104]
        assert claims.ids(1) == [105]


@on_postgres
def test_turns_go_on_while_finding_keys_is_slow(scene, monkeypatch):
    monkeypatch.setattr(fair_keys, "_SLOW_READ", -1)
    monkeypatch.setattr(fair_keys, "_READ_PAUSE", 10**6)
    monkeypatch.setattr(fair_keys, "_SECONDS_PER_KEY", 0)
    task = fair_task(scene)
    add(task, a=100, b=2, c=100)
    claims = Claims(scene)
    assert tenants(claims, 4, 2) == "abcabcac"
    add(task, d=2)
    assert tenants(claims, 4, 2) == "dacdacac"


@on_postgres
@pytest.mark.parametrize(("keys", "round_trips"), [(1, 5), (7, 5), (400, 4)])
def test_round_trips_do_not_grow_with_jobs_or_keys(scene, proxy, keys, round_trips):
    for name in ("one", "two", "three"):
        fair_task(scene, name).enqueue_many({"tenant": n % keys} for n in range(400))
    claims = Claims(scene, proxy)
    for _ in range(3):
        proxy.reset_counts()
        assert len(claims.ids(200)) == 200
    assert proxy.round_trips <= round_trips, proxy.exchanges


@on_sqlite
def test_every_way_to_make_a_job_sets_its_key(scene):
    @scene.app.task(name="export", fair_key="t-{tenant}")
    def export(tenant: str = "usual"): ...

    scene.server()
    with scene.app.batch("exports"):
        in_batch = [export.enqueue("a"), export.enqueue("b")]
    corrected = scene.fail(export.enqueue("wrong"))
    scene.admin.requeue([corrected.id], args={"tenant": "c"})
    by_name = scene.app.task_named("export").enqueue(tenant="d")
    scene.admin.add_recurring("nightly", export, every="1d", kwargs={"tenant": "e"})
    scheduled = scene.app.job(scene.admin.trigger_recurring("nightly"))
    by_form = scene.app.job(scene.admin.run_task("export", {"tenant": "f"}))
    made = [*in_batch, corrected, by_name, scheduled, by_form, export.enqueue()]
    assert [scene.admin.job(job.id).fair_key[2:] for job in made] == [*"abcdef", "usual"]


@on_sqlite
def test_a_waiting_job_says_that_keys_take_turns(scene):
    fair, ordinary = fair_task(scene).enqueue(tenant="a"), scene.send.enqueue()
    scene.server()
    said = [scene.admin.job(job.id).diagnosis.sentence for job in (fair, ordinary)]
    assert ["take turns" in each for each in said] == [True, False]


@on_sqlite
def test_a_secret_key_is_stored_as_a_digest(scene):
    task = scene.task("fair", fair_key="{api_key}")
    first, second = (scene.admin.job(task.enqueue(api_key="hunter2").id).fair_key for _ in "12")
    assert first == second
    assert "hunter2" not in first


def test_errors_in_a_template_name_the_option(tmp_path):
    with closing(Stoker(f"sqlite:///{tmp_path}/jobs.db")) as app:
        for template in ("{tenant", "{nobody}", "tenant", 5):
            with pytest.raises(ConfigurationError, match="fair_key"):
                app.task(name="bad", fair_key=template)(lambda tenant: None)
        with pytest.raises(ArgumentError, match=r"fair_key '\{tenant}' needs tenant"):
            app.task(name="loose", fair_key="{tenant}")(lambda **anything: None).enqueue()


@on_sqlite
def test_the_keys_of_tasks_that_share_a_limit_take_turns_at_it(scene):
    shared = scene.app.limit("stripe", concurrency=6)
    add(fair_task(scene, "charge", limits=[shared]), a=200)
    add(fair_task(scene, "refund", limits=[shared]), b=60, c=60)
    assert tenants(Claims(scene), 2, 5) == "abcabc"
