"""What a claim takes when things change between its look at the queue and its write."""

from unittest.mock import Mock, patch

import pytest
from sqlalchemy import text

from stoker.server.claiming.capacity import Capacity
from stoker.server.claiming.planner import Planner
from stoker.storage.queue import claims, limits
from stoker.values.task_spec import Rate
from tests.support.claiming import Claims


def read_heads(scene, server):
    """Read the heads of the lanes now, and give a function that claims from them later."""
    planner = Planner(scene.database, scene.app.registry.specs(), ())
    heads = planner.heads.read(scene.database, server.id)
    capacity = Capacity.for_jobs(5)
    return lambda: [run.job_id for run in planner.claim_from(heads, server.id, capacity).runs]


def shut_out_this_release(scene):
    with scene.writing() as tx:
        tx.execute(text("UPDATE stoker_meta SET oldest_admitted = 1000"))


@pytest.mark.parametrize("halt", ["queue", "task", "quiet", "dead", "migration"])
def test_nothing_is_claimed_after_a_halt_that_came_since_the_heads_were_read(scene, halt):
    limited = scene.task("limited", concurrency=2)
    server = scene.server()
    task = limited if halt == "quiet" else scene.send
    task.enqueue()
    claim = read_heads(scene, server)
    {
        "queue": lambda: scene.admin.pause_queue("default"),
        "task": lambda: scene.admin.pause_task(task.name),
        "quiet": lambda: scene.admin.quiet_server(server.id),
        "dead": lambda: scene.end(server),
        "migration": lambda: shut_out_this_release(scene),
    }[halt]()
    task.enqueue()
    assert claim() == []


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_a_job_is_claimed_from_a_database_that_rounds_the_numbers_it_prints(scene):
    job = scene.send.enqueue()
    scene.overwrite(job, due_at=1_700_000_000.123456)
    name = scene.database.location.rpartition("/")[2]
    with scene.writing() as tx:
        tx.execute(text(f"ALTER DATABASE {name} SET extra_float_digits = 0"))
    scene.database.close()
    assert read_heads(scene, scene.server())() == [job.id]


@pytest.mark.parametrize(("rate", "starts"), [("1/h", False), ("1/m", True)])
def test_an_earlier_start_counts_for_the_period_of_the_rate_as_it_is_now(scene, rate, starts):
    task = scene.task("limited", rate=rate)
    server = scene.server()
    job = task.enqueue()
    with scene.database.write() as tx:
        limits.record_starts(tx, [(task.name, Rate.parse("1/day"), "")])
        tx.execute(text("UPDATE stoker_permits SET last_taken_at = last_taken_at - 120"))
    assert scene.admin.job(job.id).diagnosis.code == ("in_line" if starts else "limited")
    assert read_heads(scene, server)() == [job.id] * starts


@pytest.mark.parametrize(("set_back", "starts"), [(30, False), (3600, True)])
def test_a_clock_that_is_set_back_holds_a_rate_up_for_two_periods_at_most(scene, set_back, starts):
    task = scene.task("limited", rate="1/m")
    job = task.enqueue()
    with scene.writing(ago=-set_back) as tx:
        limits.record_starts(tx, [(task.name, task.spec.rate, "")])
    assert read_heads(scene, scene.server())() == [job.id] * starts


def test_a_claim_does_not_try_every_key_of_a_task_that_was_just_paused(scene, monkeypatch):
    def function(user: int): ...

    task = scene.app.task(name="keyed", concurrency=1, limit_key="{user}")(function)
    task.enqueue_many({"user": user} for user in range(500))
    other = scene.send.enqueue()
    claim = read_heads(scene, scene.server())
    scene.admin.pause_task(task.name)
    monkeypatch.setattr(claims, "take", take := Mock(wraps=claims.take))
    assert claim() == [other.id]
    assert take.call_count < 15


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_a_start_that_expires_during_a_claim_still_counts_against_its_key(scene):
    def function(user: int): ...

    task = scene.app.task(name="keyed", rate="1/h", limit_key="{user}")(function)
    task.enqueue_many([{"user": 1}] * 2)
    planner = Claims(scene)
    assert len(planner.ids()) == 1
    try_locks = limits.try_locks

    def expire_once_the_claim_has_begun(tx, tasks):
        began = tx.now
        with scene.writing() as other:
            other.execute(text("UPDATE stoker_permits SET expires_at = :at"), at=began + 1e-5)
        return try_locks(tx, tasks)

    with patch.object(limits, "try_locks", expire_once_the_claim_has_begun):
        assert planner.ids() == []
    assert len(planner.ids()) == 1
