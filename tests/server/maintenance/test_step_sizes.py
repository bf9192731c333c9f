"""No step is long because its rows are large, and no chore grows faster than its rows."""

import pytest

from stoker.server.retention import Retention
from stoker.storage.maintenance import open_batches, pacing, retention
from stoker.storage.maintenance.due_work import Poller
from stoker.storage.queue import continuations, step_size
from stoker.values.states import State
from tests.support.work import rows_read

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
#: Ten of these fill a step.
LARGE = {"text": "x" * 10_000}


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr(step_size, "BYTES_PER_STEP", 100_000)


def count(server, table):
    return server.sql(f"SELECT count(*) FROM stoker_{table}")[0][0]


@on_sqlite
def test_large_delayed_jobs_are_enqueued_a_few_at_a_time(scene, upkeep, small_steps):
    scene.send.using(delay=60).enqueue_many([LARGE] * 35)
    server = upkeep(scene)
    server.sql("UPDATE stoker_jobs SET listed_at = 1")
    assert server.settle() == 4 and server.states() == {"enqueued": 35}


@on_sqlite
def test_large_children_are_released_a_few_at_a_time(scene, upkeep, small_steps):
    scene.send.using(after=scene.send.enqueue(**LARGE)).enqueue_many([LARGE] * 35)
    server = upkeep(scene)
    server.settle()
    server.finish("state = 'enqueued'")
    assert server.settle() == 4 and server.states() == {"succeeded": 1, "enqueued": 35}


@on_sqlite
def test_actions_change_large_jobs_a_few_at_a_time(scene, upkeep, small_steps):
    ids = [job.id for job in scene.send.enqueue_many([LARGE] * 35)]
    assert scene.admin.delete(ids).changed == ids
    operation = scene.admin.propose("requeue", state="deleted")
    server = upkeep(scene)
    server.sql(f"UPDATE stoker_operations SET status = 'running' WHERE id = {operation.id}")
    server.step()
    assert server.states() == {"deleted": 25, "enqueued": 10}
    server.settle()
    assert scene.admin.operation(operation.id).changed == 35


def test_a_step_reads_only_a_few_large_schedules(far, upkeep, proxy, small_steps):
    for n in range(100):
        far.app.recurring(f"beat {n}", far.send, every="1h", kwargs=LARGE)
    server = upkeep(far)
    server.sql("UPDATE stoker_schedules SET next_at = next_at - 3601")
    proxy.reset_counts()
    server.step()
    assert proxy.bytes_received < 150_000
    server.settle()
    assert server.states() == {"enqueued": 100}


@pytest.mark.parametrize("large", ["arguments", "logs"])
def test_retention_removes_large_jobs_a_few_at_a_time(scene, upkeep, small_steps, large):
    scene.send.enqueue_many([LARGE if large == "arguments" else {}] * 35)
    server, passes = upkeep(scene), Retention(scene.database, scene.app.settings)
    server.finish("true")
    for line in range(10 if large == "logs" else 0):
        server.sql(
            f"INSERT INTO stoker_logs SELECT id, 1, {line}, 1, 'INFO', 'app', '{'x' * 200}' "
            "FROM stoker_jobs"
        )
    left = []
    while passes.remove_jobs() == 0:
        left.append(count(server, "jobs"))
    assert sorted(set(left) | {0}) == [0, 5, 15, 25]
    assert count(server, "jobs") == count(server, "logs") == 0


def test_retention_reads_the_children_of_a_batch_once(scene, upkeep, monkeypatch):
    monkeypatch.setattr(retention, "PER_STEP", 50)
    with scene.app.batch("parents") as batch:
        scene.send.using(batch=batch).enqueue_many([{}] * 1000)
        scene.send.using(after=batch).enqueue_many([{}] * 1000)
    server = upkeep(scene)
    server.finish("true")
    server.settle()
    position, awaited = retention.START, {}
    with scene.writing() as tx, rows_read(tx) as read:
        while expired := retention.expired_jobs(tx, State.SUCCEEDED, 0, position):
            retention.remove_jobs(tx, State.SUCCEEDED, expired, awaited)
            position = expired[-1]
    assert count(server, "jobs") == 0 and read[0] < 20 * 2000


def test_among_many_open_batches_a_poll_checks_those_that_changed(scene, upkeep, monkeypatch):
    monkeypatch.setattr(pacing, "_CHEAP", 60)
    server = upkeep(scene)
    jobs = scene.send.enqueue_many([{}] * 3000)
    server.sql("UPDATE stoker_jobs SET batch_id = id")
    server.sql(
        "INSERT INTO stoker_batches (id, name, size, created_at, outcome) "
        "SELECT id, 'one', 1, 1, 'unfinished' FROM stoker_jobs"
    )
    poller = Poller()

    def poll():
        with scene.database.read() as tx, rows_read(tx) as read:
            closable = poller.read(tx, "default").closable_batches
        return closable, read[0]

    poll()
    scene.succeed(jobs[2500])
    # No poll can have seen this one finish, as its result is stored an hour late.
    server.finish(f"id = {jobs[2000].id}")
    with monkeypatch.context() as resting:
        resting.setattr(poller._batches._sweep_pace, "_ready_at", float("inf"))
        closable, read = poll()
    assert closable == [jobs[2500].id] and read < 300
    assert any(jobs[2000].id in poll()[0] for _ in range(3000 // open_batches.SWEEP_SIZE))


def test_a_poll_reads_no_job_that_waits_for_a_signal(scene, upkeep):
    scene.send.enqueue_many([{}] * 3000)
    upkeep(scene).sql("UPDATE stoker_jobs SET state = 'awaiting', waits_for = 'signal:go'")
    with scene.database.read() as tx, rows_read(tx) as read:
        due = Poller().read(tx, "default")
    assert not due.follows_results and read[0] < 100


def test_a_batch_that_an_outside_failure_strands_closes_without_the_sweep(scene):
    outside = scene.send.enqueue()
    with scene.app.batch("stranded") as batch:
        first = scene.send.using(batch=batch, after=outside).enqueue()
        scene.send.using(batch=batch, after=first).enqueue()
    handler = scene.send.using(after=batch, when="failed").enqueue()
    scene.fail(outside)
    while scene.database.write_with_retry(continuations.advance):
        pass
    assert handler.state == "enqueued"
