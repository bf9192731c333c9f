"""A real recorder on a real database, given runs by hand and turned on a clock of the test's."""

import selectors
from contextlib import closing
from traceback import StackSummary

import psycopg
import pytest

from stoker import Stoker
from stoker.error_info import ErrorInfo
from stoker.errors import ResultNotStored
from stoker.server.db_thread import Inbox
from stoker.server.recorder import Recorder
from stoker.storage.queue import run_reports
from stoker.storage.schema.queue import jobs, logs
from stoker.values.runs import Lane, LogLine, Outcome
from tests.support.claiming import claim_jobs
from tests.support.machine import until
from tests.support.scene import BOOM, Scene
from tests.support.server_thread import ManualClock

on_postgres = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


class Rig:
    def __init__(self, scene, database=None):
        self.scene, self.admin = scene, scene.admin
        self.clock = ManualClock()
        self.writes = 0
        self._server = scene.server()
        self._selector = selectors.DefaultSelector()
        inbox = Inbox(self._selector)
        self.recorder = Recorder(database or scene.database, inbox, self.clock, lambda _: None)

    def start(self, count):
        ids = [job.id for job in self.scene.send.enqueue_many([{}] * count)]
        with self.scene.writing() as tx:
            lane = Lane("default", self.scene.send.name, 0)
            runs = claim_jobs(tx, lane, ids, self._server.id, 3)
            for run in runs:
                run.started_at = run.finished_at = tx.now
        return runs

    def log(self, run, *messages):
        for message in messages:
            run.log_lines += 1
            self.recorder.add_log(run, LogLine(run.log_lines, 1.0, "INFO", "shop", message))

    def end(self, runs, outcome=Outcome.SUCCEEDED, **fields):
        for run in runs:
            run.outcome = outcome
            for name, value in fields.items():
                setattr(run, name, value)
        self.recorder.add(runs)

    def send(self):
        """Move the clock on to the next write, and start it."""
        self.clock.advance(max(self.recorder.next_send_at - self.clock(), 0))
        self.recorder.send_if_due(self.clock())
        self.writes += 1

    def receive(self):
        while self.recorder._thread.busy:
            (key, _), *_ = self._selector.select(30)
            key.data()

    def turn(self, times=1):
        for _ in range(times):
            self.send()
            self.receive()

    def drain(self, most_writes=100):
        limit = self.writes + most_writes
        while not self.recorder.done:
            assert self.writes < limit
            self.turn()

    def states(self, runs):
        return {self.admin.job(run.job_id).state for run in runs}

    def messages(self, run):
        return [line.message for line in self.admin.log(run.job_id).lines]

    def refuse(self, table, change, condition):
        """Make the database refuse the rows that meet this condition, until `accept`."""
        start = f"CREATE TRIGGER refuse BEFORE {change} ON {table} FOR EACH ROW WHEN ({condition})"
        with self.scene.writing() as tx:
            run = tx.connection.exec_driver_sql
            if tx.dialect.single_writer:
                run(f"{start} BEGIN SELECT RAISE(ABORT, 'refused'); END")
            else:
                body = "$$ BEGIN RAISE 'refused'; END $$"
                run(f"CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS {body}")
                run(f"{start} EXECUTE FUNCTION refuse()")

    def accept(self):
        with self.scene.writing() as tx:
            what = "TRIGGER refuse" if tx.dialect.single_writer else "FUNCTION refuse CASCADE"
            tx.connection.exec_driver_sql(f"DROP {what}")


@pytest.fixture
def rig(scene):
    return Rig(scene)


@pytest.fixture
def far(postgres_url, proxy):
    """Only the recorder goes through the proxy."""
    with closing(Stoker(postgres_url)) as app, closing(Stoker(proxy.route(postgres_url))) as routed:
        yield Rig(Scene(app), routed.database)


def test_successes_and_every_kind_of_report_take_one_round_trip(far, proxy):
    for count in (1, 1, 300):
        ended, running = far.start(count), far.start(count)
        for run in ended + running:
            far.log(run, "one", "two")
            far.recorder.set_progress(run, 1, None)
            far.recorder.set_checkpoint(run, "7", lambda: None)
            far.recorder.set_stack(run, StackSummary())
        far.end(ended, result="1")
        proxy.reset_counts()
        far.drain()
    assert proxy.round_trips == 1
    assert len(proxy.statements) < 10
    assert far.states(ended[-2:]) == {"succeeded"}
    assert far.messages(ended[-1]) == ["one", "two"]
    job = far.admin.job(running[-1].job_id)
    assert (job.progress.done, job.checkpoint) == (1, 7)


def test_a_mix_of_outcomes_takes_two_round_trips(far, proxy):
    for count in (1, 1, 100):
        far.end(far.start(count))
        far.end(failed := far.start(count), Outcome.FAILED, error=BOOM)
        far.end(retried := far.start(count), Outcome.FAILED, error=BOOM, retry_in=60)
        far.end(unstarted := far.start(count), Outcome.UNSTARTED)
        proxy.reset_counts()
        far.drain()
    assert proxy.round_trips == 2
    assert len(proxy.statements) < 15
    states = [far.states(runs[-1:]) for runs in (failed, retried, unstarted)]
    assert states == [{"failed"}, {"scheduled"}, {"enqueued"}]


def test_an_outcome_does_not_wait_for_the_progress_of_other_jobs(rig):
    ended, running = runs = rig.start(2)
    rig.clock.stop()
    for run in runs:
        rig.recorder.set_progress(run, 1, 2)
    rig.end([ended])
    rig.turn()
    assert rig.states([ended]) == {"succeeded"}
    assert rig.admin.job(running.job_id).progress is None
    rig.drain(most_writes=1)
    assert rig.admin.job(running.job_id).progress.done == 1


def test_only_the_last_lines_of_each_run_stay_stored(rig):
    runs = rig.start(2)
    for first in (1, 801, 1601):
        for run in runs:
            rig.log(run, *map(str, range(first, first + 800)))
        rig.drain()
    for run in runs:
        assert rig.messages(run) == list(map(str, range(1401, 2401)))
        assert rig.admin.log(run.job_id).dropped == 1400


def test_lines_that_come_after_their_job_was_removed_are_not_kept(rig):
    (run,) = rig.start(1)
    rig.log(run, *["x" * 4_000] * 600)
    rig.end([run])
    rig.turn()
    with rig.scene.writing() as tx:
        tx.execute(logs.delete())
        tx.execute(jobs.delete())
    rig.drain()
    with rig.scene.database.read() as tx:
        assert run_reports.log(tx, run.job_id, run.number) == []


@on_postgres
def test_plans_made_for_empty_tables_do_not_read_whole_tables(rig, database_url):
    def write():
        ended, running = rig.start(5), rig.start(5)
        for run in running:
            rig.recorder.set_checkpoint(run, "1", lambda: None)
        rig.end(ended)
        rig.drain()
        rig.log(running[0], *["x"] * 1_001)
        rig.drain()

    def rows_read():
        rig.scene.database.close()
        others = "SELECT FROM pg_stat_activity WHERE datname = current_database() OFFSET 1"
        until(lambda: not outsider.execute(others).rowcount)
        total = "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_user_tables"
        return outsider.execute(total).fetchone()[0]

    with psycopg.connect(database_url, autocommit=True) as outsider:
        outsider.execute("VACUUM ANALYZE")
        write(), write()
        rig.scene.send.enqueue_many([{}] * 5_000)
        outsider.execute(
            "INSERT INTO stoker_logs SELECT n, 9, 1, 0, '', '', '' FROM generate_series(1, 5000) n"
        )
        write()
        assert rows_read() < 4_000


def test_large_results_are_written_a_few_megabytes_at_a_time(far, proxy):
    far.end(runs := far.start(24), result=f'"{"x" * 2**20}"')
    assert far.recorder.full
    assert not far.recorder.keeping_up
    told = []
    far.recorder.call_when_not_full(lambda: told.append(True))
    while not far.recorder.done:
        proxy.reset_counts()
        far.turn()
        assert proxy.bytes_sent < 4 * 2**20
    assert told == [True]
    assert far.states(runs[-1:]) == {"succeeded"}


def test_thousands_of_quick_jobs_in_flight_do_not_stop_the_claiming(rig):
    rig.end(rig.start(5_000), result='{"total": 12345}')
    assert rig.recorder.keeping_up
    rig.drain(most_writes=2)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_claiming_waits_for_the_logs_of_many_ended_runs(rig):
    for run in (runs := rig.start(2_000)):
        rig.log(run, "x" * 3_000)
    rig.end(runs)
    rig.turn()
    assert (rig.recorder.held(), rig.recorder.keeping_up) == ([], False)
    rig.drain()
    assert rig.recorder.keeping_up
    assert len(rig.messages(runs[-1])) == 1


def test_a_refused_result_holds_up_no_other_and_is_left_out_in_the_end(rig):
    rig.refuse("stoker_jobs", "UPDATE", "new.result = '13' OR new.error_message = 'unlucky'")
    runs = rig.start(66)
    unlucky, failed = runs.pop(20), runs.pop(40)
    rig.end(runs[:20], result="1")
    rig.end([unlucky], result="13")
    rig.end([failed], Outcome.FAILED, error=ErrorInfo("ValueError", "unlucky"))
    rig.end(runs[20:], result="1")
    rig.turn(30)
    assert set(rig.recorder.held()) == {unlucky, failed}
    assert rig.recorder.keeping_up
    rig.clock.advance(5)
    rig.drain()
    assert rig.states([unlucky, runs[0], runs[-1]]) == {"succeeded"}
    with pytest.raises(ResultNotStored, match="refused"):
        rig.scene.app.job(unlucky.job_id).wait(0)
    assert rig.admin.job(failed.job_id).error.type == "NotStored"


def test_a_job_whose_success_is_always_refused_fails_after_a_minute(rig):
    rig.refuse("stoker_jobs", "UPDATE", "new.state = 'succeeded'")
    rig.end(runs := rig.start(1))
    rig.turn(3)
    rig.clock.advance(60)
    rig.drain()
    assert rig.states(runs) == {"failed"}


def test_a_refused_checkpoint_holds_up_neither_other_checkpoints_nor_its_own_outcome(rig):
    rig.refuse("stoker_jobs", "UPDATE", "new.checkpoint = '13'")
    unlucky, other = rig.start(2)
    stored = []
    rig.recorder.set_checkpoint(unlucky, "13", lambda: stored.append(13))
    rig.recorder.set_checkpoint(other, "1", lambda: stored.append(1))
    rig.turn(5)
    assert stored == [1]
    rig.end([unlucky], Outcome.RELEASED)
    rig.clock.advance(5)
    rig.drain()
    assert rig.states([unlucky]) == {"enqueued"}


def test_nothing_is_lost_or_claimed_while_every_outcome_is_refused(rig):
    rig.refuse("stoker_jobs", "UPDATE", "new.state IN ('succeeded', 'failed')")
    rig.end(runs := rig.start(8), result="1")
    rig.end(rig.start(2), Outcome.UNSTARTED)
    rig.recorder.set_progress(rig.start(1)[0], 1, 2)
    for _ in range(30):
        rig.turn()
        rig.clock.advance(30)
        assert not rig.recorder.keeping_up
    rig.accept()
    rig.drain()
    assert rig.recorder.keeping_up
    assert {rig.admin.job(run.job_id).result for run in runs} == {1}


def test_an_outage_splits_nothing_and_loses_nothing(far, postgres):
    runs = far.start(50)
    far.log(runs[0], "hello")
    far.recorder.set_checkpoint(runs[0], "1", lambda: None)
    far.end(runs[1:], result="1")
    name = far.scene.app.settings.url.rpartition("/")[2]
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        for _ in range(6):
            far.turn()
            far.clock.advance(30)
            assert not far.recorder.keeping_up
        far.recorder.set_checkpoint(runs[0], "2", lambda: None)
        far.end(runs[:1], Outcome.RELEASED)
        connection.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    far.turn(3)
    far.drain(most_writes=1)
    assert far.states(runs[1:]) == {"succeeded"}
    assert (far.messages(runs[0]), far.admin.job(runs[0].job_id).checkpoint) == (["hello"], 2)


def test_a_write_that_hangs_stops_the_claiming(far, proxy):
    far.end(far.start(1))
    proxy.freeze()
    far.send()
    far.clock.advance(2)
    assert not far.recorder.keeping_up
    proxy.thaw()
    far.receive()
    assert far.recorder.keeping_up


@on_postgres
def test_a_locked_job_holds_up_no_other(rig, database_url):
    rig.end(runs := rig.start(20))
    with psycopg.connect(database_url) as outsider:
        outsider.execute("SELECT FROM stoker_jobs WHERE id = %s FOR UPDATE", [runs[7].job_id])
        rig.turn(2)
        assert rig.recorder.held() == [runs[7]]
        assert rig.recorder.keeping_up
    rig.drain()
    assert rig.states(runs) == {"succeeded"}


@on_postgres
def test_a_locked_log_table_holds_up_no_outcome(rig, database_url):
    with psycopg.connect(database_url) as outsider:
        outsider.execute("LOCK stoker_logs IN EXCLUSIVE MODE")
        for _ in range(2):
            (run,) = rig.start(1)
            rig.log(run, "hello")
            rig.end([run])
            rig.turn(2)
            assert rig.states([run]) == {"succeeded"}
        assert rig.recorder.keeping_up
    rig.turn(2)
    assert rig.messages(run) == ["hello"]


def test_a_refused_line_is_dropped_and_counted(rig):
    rig.refuse("stoker_logs", "INSERT", "new.message = 'unlucky'")
    gap, last, only = runs = rig.start(3)
    rig.log(gap, "a", "unlucky", "b")
    rig.log(last, "a", "unlucky")
    rig.log(only, "unlucky")
    rig.end(runs)
    rig.turn(2)
    assert rig.states(runs) == {"succeeded"}
    rig.drain()
    assert list(map(rig.messages, runs)) == [["a", "b"], ["a"], []]
    assert [rig.admin.log(run.job_id).dropped for run in runs] == [1, 1, 1]


def test_logs_that_cannot_be_stored_do_not_keep_a_server_from_stopping(rig):
    rig.refuse("stoker_logs", "INSERT", "true")
    rig.log((runs := rig.start(1))[0], "a", "b")
    rig.end(runs)
    rig.drain(most_writes=8)
    assert rig.states(runs) == {"succeeded"}


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_under_pressure_the_longest_logs_lose_their_oldest_lines(rig):
    quiet, *chatty = runs = rig.start(13)
    rig.log(quiet, "hello")
    for run in chatty:
        rig.log(run, *["x" * 4_000] * 999, "last")
    rig.end(runs)
    rig.turn()
    assert rig.states(runs) == {"succeeded"}
    assert rig.messages(quiet) == ["hello"]
    rig.drain()
    with rig.scene.database.read() as tx:
        kept = [run_reports.log(tx, run.job_id, run.number) for run in chatty]
    assert sum(map(len, kept)) * 4_000 < 32 * 2**20
    assert {lines[-1].message for lines in kept} == {"last"}
    assert rig.admin.log(chatty[0].job_id).dropped == 1_000 - len(kept[0]) > 0


def test_lines_that_cannot_be_stored_do_not_keep_stored_results_in_memory(rig):
    rig.refuse("stoker_logs", "INSERT", "true")
    for run in (runs := rig.start(6)):
        rig.log(run, "hello")
        rig.end([run], result=f'"{"x" * 100_000}"')
        while rig.recorder.held():
            rig.turn()
    assert sum(run.size() for run in runs) < 100_000
    assert {len(rig.admin.job(run.job_id).result) for run in runs} == {100_000}
