"""No chore has a round trip or a statement for each job, schedule or task."""

from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select

from stoker import NotFound
from stoker.storage.maintenance import rollups
from stoker.storage.schema.queue import jobs
from stoker.values.histogram import Histogram
from stoker.values.run_stats import RunStats
from tests.support.work import statements


def test_a_batch_of_mixed_chains_is_written_in_a_few_statements(scene, upkeep):
    keyed = scene.task("keyed", concurrency=1, limit_key="{n}")
    outside, soon = scene.send.enqueue(), datetime.now(UTC) + timedelta(hours=2)
    with statements(scene.database) as sent, scene.app.batch("chains") as batch:
        for n in range(1, 501):
            first = keyed.using(batch=batch, priority=n).enqueue(n=n)
            second = scene.send.using(batch=batch, after=[first, outside], delay=n).enqueue()
            third = scene.report.using(batch=batch, at=soon, retries=n).enqueue(n)
        last = scene.send.using(after=batch).enqueue(text="x" * 2000)
        sent.clear()
    assert len(sent) <= 10

    with scene.database.read() as tx:
        rows = {row.id: row for row in tx.execute(select(jobs))}
    first, second, third, last = (rows[job.id] for job in (first, second, third, last))
    assert (first.state, first.rank, first.limit_key) == ("enqueued", -500, "500")
    assert (second.state, second.rank, second.limit_key) == ("awaiting", 0, None)
    assert second.due_at - second.created_at == pytest.approx(500)
    assert (third.state, third.queue, third.options) == ("scheduled", "reports", '{"retries": 500}')
    assert third.due_at == pytest.approx(soon.timestamp(), abs=0.001)
    assert last.batch_id is None and last.preview and not third.preview

    server = upkeep(scene)
    server.sql("UPDATE stoker_jobs SET due_at = created_at WHERE state = 'awaiting'")
    server.finish("state = 'enqueued'")
    server.settle()
    assert server.states() == {"succeeded": 501, "enqueued": 500, "scheduled": 500, "awaiting": 1}


def test_a_batch_with_an_unknown_parent_writes_nothing(scene):
    with pytest.raises(NotFound, match="job 987"), scene.app.batch("broken") as batch:
        first = scene.send.using(batch=batch).enqueue()
        scene.send.using(batch=batch, after=[first, 987]).enqueue()
    assert not sum(scene.admin.counts().values())


@pytest.mark.parametrize(
    ("schedules", "late", "states"),
    [(1500, 1, {"enqueued": 1500}), (30, 49 * 3600 + 1, {"enqueued": 30, "awaiting": 1470})],
)
def test_schedules_fire_and_catch_up_together(far, upkeep, proxy, schedules, late, states):
    for n in range(schedules):
        far.app.recurring(
            f"beat {n}", far.report, every="1h", missed="all", kwargs={"customer_id": n}
        )
    server = upkeep(far)
    server.sql(f"UPDATE stoker_schedules SET next_at = next_at - 3600 - {late}")
    proxy.reset_counts()
    server.settle()
    assert proxy.round_trips <= 25 and len(proxy.statements) < 100
    assert server.states() == states


def test_a_delayed_job_does_not_wait_for_all_the_schedules(scene, upkeep):
    for n in range(1100):
        scene.app.recurring(f"beat {n}", scene.send, every="1h")
    server, job = upkeep(scene), scene.send.using(delay=60).enqueue()
    server.sql("UPDATE stoker_schedules SET next_at = next_at - 3601")
    scene.overwrite(job, listed_at=1)
    server.step()
    assert job.state == "enqueued" and server.states() == {"enqueued": 1001}


def test_children_are_released_in_a_few_round_trips(far, upkeep, proxy):
    for parent in far.send.enqueue_many([{}] * 40):
        far.send.using(after=parent).enqueue_many([{}] * 5)
    server = upkeep(far)
    server.settle()
    server.finish("state = 'enqueued'")
    proxy.reset_counts()
    server.step()
    assert proxy.round_trips <= 7 and len(proxy.statements) < 35
    assert server.states() == {"succeeded": 40, "enqueued": 200}


def test_a_roll_up_has_no_statement_for_each_task(far, proxy):
    names = [far.task(f"task {n}").name for n in range(200)]
    far.server()
    once = RunStats(succeeded=1, run_seconds=2.0, run_times=Histogram.of([2.0]))
    for _ in range(2):
        proxy.reset_counts()
        with far.writing() as tx:
            rollups.roll_up(tx, {("default", name): once for name in names})
        assert proxy.round_trips <= 6 and len(proxy.statements) < 15
    assert [task.succeeded for task in far.admin.tasks() if task.name in names] == [2] * 200


def test_actions_have_no_statement_for_each_job(far, proxy):
    keyed = far.task("keyed", concurrency=1, limit_key="{n}")
    silent = far.server(silent_for=60)
    running = keyed.enqueue_many([{"n": n} for n in range(40)])
    for job in running:
        far.start(job, silent)
    ids = [job.id for job in (*running, *far.send.enqueue_many([{}] * 400))]
    for act in (far.admin.delete, far.admin.requeue):
        proxy.reset_counts()
        assert len(act(ids).changed) == 440
        assert proxy.round_trips <= 6 and len(proxy.statements) < 20
