"""The figures equal the stored outcomes, whether or not a roll-up has run since."""

import random
from contextlib import closing

import pytest

from stoker import Stoker
from stoker.errors import StorageError
from stoker.server.recording import writes
from stoker.server.roll_ups import RollUps
from stoker.storage.maintenance import rollups
from stoker.storage.queries import stats
from stoker.storage.schema.stats import stat_changes
from stoker.values.histogram import Histogram
from stoker.values.run_stats import RunStats
from stoker.values.runs import Outcome
from tests.support.machine import until
from tests.support.scene import BOOM, Scene


def ended(scene, outcome=Outcome.SUCCEEDED, ago=0, seconds=0.0):
    run = scene.start(scene.send.enqueue(), ago=ago + seconds)
    run.outcome, run.finished_at = outcome, run.started_at + seconds
    run.error = BOOM if outcome == Outcome.FAILED else None
    return run


def figures(scene):
    """What each kind of reader says, before a roll-up and after it."""
    said = set()
    for _ in range(2):
        task, now, chart = scene.admin.task("send"), scene.admin.headline(), scene.admin.chart()
        with scene.database.read() as tx:
            (total,) = stats.all_time(tx).values()
        said |= {
            (task.succeeded, task.failed),
            (now.succeeded_last_hour, now.failed_attempts_last_hour),
            (sum(chart.succeeded), sum(chart.failed)),
            (total.succeeded, total.failed),
            (total.run_times.count, total.wait_times.count - total.run_times.count),
        }
        scene.database.write_with_retry(rollups.roll_up)
    return said


@pytest.mark.parametrize("failures", [0, 2])
def test_a_write_that_is_repeated_counts_once_and_a_superseded_run_never(scene, failures):
    runs = [ended(scene) for _ in range(3)] + [
        ended(scene, Outcome.FAILED) for _ in range(failures)
    ]
    job = scene.send.enqueue()
    superseded = scene.lose(job)
    for run in (superseded, scene.start(job)):
        run.outcome, run.finished_at = Outcome.SUCCEEDED, run.started_at
        runs.append(run)
    for _ in range(2):
        writes.store(scene.database, writes.Write(runs))
        assert figures(scene) == {(4, failures)}


def test_a_write_whose_commit_reply_is_lost_counts_once(postgres_url, proxy):
    with closing(Stoker(proxy.route(postgres_url))) as app:
        scene = Scene(app)
        write = writes.Write([ended(scene), ended(scene)])
        proxy.lose_commit_reply("stoker_stat_changes")
        with pytest.raises(StorageError):
            writes.store(scene.database, write)
        assert scene.admin.task("send").succeeded == 2
        writes.store(scene.database, write)
        assert figures(scene) == {(2, 0)}


def test_a_killed_server_leaves_figures_that_equal_its_outcomes(local):
    tasks = local.define("@app.task\ndef quick(): time.sleep(0.005)")
    tasks.quick.enqueue_many([{}] * 5000)
    server, admin = local.server(), tasks.app.admin
    until(lambda: admin.vitals().counts["succeeded"] > 50)
    server.kill()
    task = admin.task("quick")
    assert task.succeeded == task.counts["succeeded"] == sum(admin.chart().succeeded)


def test_a_roll_up_takes_a_bounded_number_of_runs(scene):
    many = (0, "default", "many", *RunStats(succeeded=rollups.RUNS_PER_STEP).dump())
    with scene.writing() as tx:
        tx.insert_rows(stat_changes, [dict(zip(stat_changes.c.keys()[1:], many, strict=True))] * 2)
    assert [RollUps(scene.database).save() > 0 for _ in range(2)] == [False, True]
    with scene.database.read() as tx:
        assert not rollups.is_behind(tx)
        assert stats.all_time(tx)["default", "many"].succeeded == 2 * rollups.RUNS_PER_STEP


def test_runs_belong_to_the_time_when_they_ended(scene):
    runs = [ended(scene, ago=300, seconds=900), ended(scene, Outcome.FAILED, ago=1200)]
    writes.store(scene.database, writes.Write(runs))
    for _ in range(2):
        chart = scene.admin.chart("hour")
        found = [chart.times[each.index(1)] for each in (chart.succeeded, chart.failed)]
        assert found == [run.finished_at // 60 * 60 for run in runs]
        scene.database.write_with_retry(rollups.roll_up)


def test_both_databases_store_the_same_histogram(scene):
    generator = random.Random(1)
    runs = [ended(scene, seconds=10 ** generator.uniform(-6, 4)) for _ in range(30)]
    runs.append(ended(scene, seconds=-1))
    writes.store(scene.database, writes.Write(runs))
    with scene.database.read() as tx:
        (total,) = stats.all_time(tx).values()
    assert total.run_times == Histogram.of(run.finished_at - run.started_at for run in runs)
