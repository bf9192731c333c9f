"""One limit for several tasks, of which a server may know only some."""

from unittest.mock import patch

import pytest
from sqlalchemy import text

from stoker import ConfigurationError, Limit, Stoker, current_job
from stoker.storage.queue import limits
from stoker.testing import isolated
from tests.support.claiming import Claims
from tests.support.scene import ids

on_postgres = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def knowing(scene, *tasks):
    """A server that has the code of only these tasks."""
    registry = scene.app.registry
    with patch.object(registry, "tasks", {task.name: registry.tasks[task.name] for task in tasks}):
        return Claims(scene)


def sharing(scene, **values):
    stripe = scene.app.limit("stripe", **values)
    return scene.task("charge", limits=[stripe]), scene.task("refund", limits=[stripe])


def have_waited(scene, seconds):
    """The waits are that old, however long the test itself has taken."""
    with scene.writing() as tx:
        change = text("UPDATE stoker_limit_waits SET since = :since, expires_at = :until")
        tx.execute(change, since=tx.now - seconds, until=tx.now + 2)


def test_a_server_counts_the_jobs_of_tasks_that_it_does_not_know(scene):
    charge, refund = sharing(scene, concurrency=3)
    first = knowing(scene, charge)
    charge.enqueue()
    [run] = first.claim().runs
    second = knowing(scene, refund)
    refund.enqueue_many([{}] * 2)
    waiting = charge.enqueue()
    assert (run.holds_slot, len(second.ids()), first.ids()) == (True, 2, [])
    assert scene.admin.job(waiting.id).diagnosis.sentence == (
        "The shared limit stripe of 3 at a time is used up by refund (2 running), "
        "charge (1 running)."
    )
    scene.finish(run)
    assert first.ids() == [waiting.id]


def test_a_shared_rate_counts_every_task_and_blocks_until_it_frees(scene):
    charge, refund = sharing(scene, rate="3/h")
    first, second = knowing(scene, charge), knowing(scene, refund)
    charge.enqueue_many([{}] * 2)
    waiting = refund.enqueue_many([{}] * 2)[1]
    assert [run.holds_slot for run in first.claim().runs] == [False, False]
    claim = second.claim()
    [block] = claim.blocks.values()
    assert (len(claim.runs), block.is_certain, block.frees_in > 3000) == (1, True, True)
    diagnosis = scene.admin.job(waiting.id).diagnosis
    assert "3/h is used up by charge (2 started), refund (1 started)." in diagnosis.sentence
    assert [link.target for link in diagnosis.links] == ["charge", "refund"]


def test_a_slot_is_held_for_a_silent_server_and_freed_by_a_rescue(scene):
    stripe = scene.app.limit("stripe", concurrency=1)
    keyed = scene.task("keyed", limits=[stripe], rate="9/s", limit_key="{shop}")
    refund = scene.task("refund", limits=[stripe])
    claims, lost, waiting = knowing(scene, refund), keyed.enqueue(shop="a"), refund.enqueue()
    scene.start(lost, doomed := scene.server("doomed:1"))
    assert claims.ids() == []
    scene.end(doomed)
    scene.maintenance()
    [run] = claims.claim().runs
    scene.finish(run)
    scene.start(lost, scene.server("silent:1", silent_for=7, server_timeout=600))
    scene.admin.delete([lost.id])
    waiting = refund.enqueue()
    assert claims.ids() == []
    assert "silent server" in scene.admin.job(waiting.id).diagnosis.remedy


@pytest.mark.parametrize(("priority", "gets_turn"), [(0, True), (-1, False)])
def test_a_task_that_has_waited_gets_its_turn_from_another_server(scene, priority, gets_turn):
    charge, refund = sharing(scene, concurrency=1)
    busy, other = knowing(scene, charge), knowing(scene, refund)
    charge.enqueue_many([{}] * 5)
    job = refund.using(priority=priority).enqueue()
    [run] = busy.claim().runs
    assert other.ids() == []
    scene.finish(run)
    have_waited(scene, 1.1)
    assert (len(busy.ids()), other.ids()) == ((0, [job.id]) if gets_turn else (1, []))


@on_sqlite
def test_a_task_that_has_waited_for_a_rate_goes_ahead_of_anothers_backlog(scene):
    charge, refund = sharing(scene, rate="10/m")
    claims = Claims(scene)
    charge.enqueue_many([{}] * 50)
    job = refund.enqueue()
    assert len(claims.ids(20)) == 10
    scene.database.dialect.skew += 61
    have_waited(scene, 61)
    assert (claims.ids(0), claims.ids(1)) == ([], [job.id])


@on_sqlite
def test_a_task_that_another_limit_holds_back_keeps_no_place_for_long(scene):
    stripe, erp = scene.app.limit("stripe", concurrency=1), scene.app.limit("erp", concurrency=1)
    charge, sync = scene.task("charge", limits=[stripe]), scene.task("sync", limits=[erp])
    both = scene.task("both", limits=[stripe, erp])
    claims = Claims(scene)
    charge.enqueue(), sync.enqueue(), both.enqueue()
    scene.finish(claims.claim().runs[0])
    job = charge.enqueue()
    have_waited(scene, 1.1)
    started = []
    for _ in range(5):
        scene.database.dialect.skew += 0.5
        started += claims.ids()
    assert started == [job.id]


@on_sqlite
def test_a_task_is_not_starved_by_limits_that_have_room_at_different_times(scene):
    stripe, erp = scene.app.limit("stripe", concurrency=1), scene.app.limit("erp", concurrency=1)
    charge, sync = scene.task("charge", limits=[stripe]), scene.task("sync", limits=[erp])
    both = scene.task("both", limits=[stripe, erp])
    claims = Claims(scene)

    def started_within_four_seconds():
        runs = []
        for _ in range(8):
            scene.database.dialect.skew += 0.5
            runs += claims.claim().runs
        return runs

    charge.enqueue(), sync.enqueue()
    job, _, held_back = both.enqueue(), charge.enqueue_many([{}] * 2), sync.enqueue()
    charging, syncing = started_within_four_seconds()
    scene.finish(charging)
    [charging] = started_within_four_seconds()
    scene.finish(syncing)
    assert started_within_four_seconds() == []
    assert "keeps its last room for both" in scene.admin.job(held_back.id).diagnosis.sentence
    scene.finish(charging)
    assert claims.ids() == [job.id]


def test_the_strictest_definition_applies_until_its_server_ends(scene, caplog):
    old = scene.task("old", limits=[Limit.parse("stripe", 1, "100/m")])
    new = scene.task("new", limits=[Limit.parse("stripe", 3, "50/m")])
    before, after = knowing(scene, old), knowing(scene, new)
    assert "defines the limit stripe differently, as 1 at a time and 100/m" in caplog.text
    new.enqueue_many([{}] * 5)
    [shown] = scene.admin.task("new").shared_limits
    assert (shown.text, shown.tasks) == ("1 at a time and 50/m", ["new", "old"])
    assert (len(after.ids()), shown.definitions_differ) == (1, True)
    scene.end(before.server)
    assert len(after.ids()) == 2


def test_a_limit_may_have_the_name_of_a_task(scene):
    stripe = scene.task("stripe", rate="1/h")
    charge = scene.task("charge", limits=[scene.app.limit("stripe", rate="1/h")])
    claims = Claims(scene)
    for task in (stripe, charge):
        assert ids(task.enqueue()) == claims.ids()


@on_postgres
def test_a_claim_takes_no_lock_after_one_that_it_could_not_get(scene):
    first, second = (scene.app.limit(name, concurrency=1) for name in "ab")
    both = scene.task("both", limits=[second, first]).spec
    only_a, only_b = scene.task("a", limits=[first]).spec, scene.task("b", limits=[second]).spec
    with scene.writing() as one, scene.writing() as two:
        assert limits.try_locks(one, [only_a])() == {"a"}
        assert limits.try_locks(two, [both])() == set()
        assert limits.try_locks(one, [both, only_b])() == {"both", "b"}


def test_tasks_take_turns_at_a_rate_in_a_test_and_a_sleeper_holds_no_slot():
    app, order = Stoker(), []
    stripe = app.limit("stripe", rate="1/h", concurrency=1)

    @app.task(limits=[stripe], fair_key="{tenant}")
    def charge(tenant: str):
        order.append(tenant)

    @app.task(limits=[stripe])
    def refund():
        order.append("refund")
        current_job().sleep("long", "30d")

    with isolated(app) as jobs:
        charge.enqueue_many({"tenant": tenant} for tenant in "aab")
        refund.enqueue()
        assert len(jobs.run()) == len(jobs.run(advance="90m")) == 1
        jobs.run(advance="1d")
    assert order == ["a", "refund", "b", "a"]


def test_a_limit_is_the_same_however_it_is_typed():
    app = Stoker()
    stripe = app.limit("stripe", rate="100/m")
    assert app.limit(" Stripe ", rate="100 per minute") == stripe
    for n, given in enumerate((stripe, (stripe, stripe))):
        assert app.task(name=f"n{n}", limits=given)(lambda: None).spec.limits == (stripe,)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda app: app.limit("erp"), "Limit erp: It limits nothing"),
        (lambda app: app.limit("", rate="1/s"), "name must be a non-empty string"),
        (lambda app: app.limit("erp", concurrency=0), "concurrency must be a whole number"),
        (lambda app: app.limit("STRIPE", rate="2/s"), "one allows 1/s, and the other 2/s"),
        (lambda app: app.task(print, limits="stripe"), r"app.limit\(...\) returns, not 'stripe'"),
        (lambda app: app.task(print, limits=["stripe"]), r"app.limit\(...\) returns, not 'stripe'"),
        (
            lambda app: app.task(print, limits=app.limit("erp", rate="1/s"), limit_key="{file}"),
            "does not apply to a shared limit",
        ),
    ],
)
def test_a_mistake_in_a_limit_is_refused(mistake, message):
    app = Stoker()
    app.limit("stripe", rate="1/s")
    with pytest.raises(ConfigurationError, match=message):
        mistake(app)
