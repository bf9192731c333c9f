"""Claims while an open snapshot keeps PostgreSQL from removing dead index entries."""

import psycopg
import pytest

from stoker.server.claiming import heads, key_search
from stoker.storage.queue import limits
from stoker.storage.queue.running import RunningJobs
from stoker.values.runs import Outcome
from tests.support.claiming import Claims
from tests.support.machine import until
from tests.support.scene import ids

pytestmark = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
DEAD = 30_000


@pytest.fixture
def sql(database_url):
    with psycopg.connect(database_url, autocommit=True) as connection:
        yield connection.execute


@pytest.fixture
def task(scene, sql, database_url, monkeypatch):
    """A limited task that has run many jobs since the snapshot began."""
    task = scene.task("limited", concurrency=5)
    monkeypatch.setattr(heads, "_SLOW_SCAN", 1e-4)
    monkeypatch.setattr(heads, "_SCAN_PAUSE", 1e9)
    with psycopg.connect(database_url) as snapshot:
        snapshot.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        task.enqueue_many([{}] * DEAD)
        sql("UPDATE stoker_jobs SET due_at = due_at - 100, listed_at = listed_at - 100")
        sql("UPDATE stoker_jobs SET state = 'processing'")
        sql("UPDATE stoker_jobs SET state = 'succeeded'")
        sql("DELETE FROM stoker_jobs")
        yield task


def settled(scene):
    """Claims that have found full scans to be slow."""
    claims = Claims(scene)
    assert claims.ids() + claims.ids() == []
    return claims


def scan_is_due(claims):
    claims.planner.heads._next_scan_at = 0


def entries_read(scene, sql):
    # A backend reports its statistics when it ends.
    scene.database.close()
    ours = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'stoker' AND datname = "
    until(lambda: sql(ours + "current_database()").fetchone() == (0,))
    sql("SELECT pg_stat_force_next_flush()")
    total = "SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname = 'stoker_jobs'"
    return sql(total).fetchone()[0]


@pytest.fixture(autouse=True)
def _no_lag(monkeypatch):
    monkeypatch.setattr(heads, "_CURSOR_LAG", 0.0)


def test_claims_do_not_walk_the_dead_entries(scene, sql, task):
    claims = settled(scene)
    task.enqueue()
    (held,) = claims.claim().runs
    before = entries_read(scene, sql)
    for priority in (0, 1, 0, -1) * 5:
        jobs = [each.using(priority=priority).enqueue() for each in (task, scene.send)]
        runs = claims.claim().runs
        assert [run.job_id for run in runs] == ids(*jobs)
        for run in runs:
            scene.finish(run)
    assert entries_read(scene, sql) - before < DEAD / 5
    # The job that has run since before all of those still holds its slot.
    task.enqueue_many([{}] * 10)
    assert len(claims.ids()) == 4
    scene.finish(held)
    assert len(claims.ids()) == 1


def test_a_full_scan_finds_late_commits_handed_back_jobs_and_new_lanes(scene, sql, task):
    claims = settled(scene)
    handed_back = task.enqueue()
    (run,) = claims.claim().runs
    with scene.database.dialect.engine.connect().execution_options(
        isolation_level="READ COMMITTED"
    ) as session:
        late = task.using(session=session).enqueue()
        assert ids(task.enqueue()) == claims.ids()
        session.commit()
    scene.finish(run, Outcome.RELEASED)
    elsewhere = task.using(queue="new").enqueue()
    claim = claims.claim()
    assert (claim.runs, claim.retry_in <= heads._LONGEST_SCAN_PAUSE) == ([], True)
    scan_is_due(claims)
    assert sorted(claims.ids()) == ids(handed_back, late, elsewhere)


def test_a_paused_lane_keeps_its_order(scene, task):
    claims = settled(scene)
    scene.admin.pause_task(task.name)
    first = task.enqueue()
    assert claims.ids() + claims.ids() == []
    scene.admin.resume_task(task.name)
    second = task.enqueue()
    assert claims.ids() == ids(first, second)


def test_a_slot_is_counted_after_the_clock_was_set_back(scene, sql):
    task = scene.task("limited", concurrency=2)
    running_jobs = RunningJobs()

    def running(ago):
        with scene.writing(ago) as tx:
            locked = limits.try_locks(tx, [task.spec])
            return [row[0] for row in running_jobs.request(tx, [task.name], locked)()]

    assert running(0) == []
    job = task.enqueue()
    scene.start(job, ago=50)
    assert running(40) == [job.id]


@pytest.mark.parametrize("analyzed", [False, True])
def test_plans_that_were_made_for_an_empty_table_do_not_scan_a_full_one(scene, sql, analyzed):
    def function(user: int): ...

    limit = {"concurrency": 1, "rate": "9/s", "limit_key": "{user}"}
    keyed = scene.app.task(name="keyed", **limit)(function)
    claims = Claims(scene)
    sql("ALTER TABLE stoker_jobs SET (autovacuum_enabled = false)")
    if analyzed:
        sql("ANALYZE")

    def claim_some():
        for user in range(2, 6):
            keyed.enqueue(user)
            scene.send.enqueue()
            assert len(claims.ids()) >= 2

    keyed.enqueue_many([{"user": 0}] * 40)
    claim_some()
    keyed.enqueue_many([{"user": 0}] * DEAD)
    sql("UPDATE stoker_jobs SET state = 'succeeded' WHERE state = 'processing' AND limit_key > '0'")
    claim_some()
    assert entries_read(scene, sql) < DEAD / 2


def test_the_search_for_keys_does_not_walk_the_dead_entries(scene, sql, database_url, monkeypatch):
    def function(user: int): ...

    keyed = scene.app.task(name="keyed", concurrency=1, limit_key="{user}")(function)
    monkeypatch.setattr(heads, "_SLOW_SCAN", 1e-4)
    monkeypatch.setattr(heads, "_SCAN_PAUSE", 1e9)
    monkeypatch.setattr(key_search, "_SLOW_READ", 1e-4)
    monkeypatch.setattr(key_search, "_READ_PAUSE", 1e9)
    with psycopg.connect(database_url) as snapshot:
        snapshot.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        keyed.enqueue_many({"user": n % 3} for n in range(DEAD))
        sql("DELETE FROM stoker_jobs")
        claims = settled(scene)
        jobs = [keyed.enqueue_many([{"user": user}] * 50) for user in range(3)]
        for turn in range(12):
            if turn == 2:
                before = entries_read(scene, sql)
            runs = claims.claim().runs
            assert [run.job_id for run in runs] == [of_key[turn].id for of_key in jobs]
            for run in runs:
                scene.finish(run)
        assert entries_read(scene, sql) - before < DEAD / 5
        fresh = keyed.enqueue(3)
        for progress in claims.planner._key_search._progress.values():
            progress.next_read_at = 0
        assert fresh.id in claims.ids()
