"""A real database whose servers, runs and watchers move only when a test says so."""

import threading

import pytest

from stoker import Stoker
from stoker.admin.alerts import Alerts
from stoker.admin.background import BackgroundThread
from stoker.error_info import ErrorInfo
from stoker.storage.maintenance import rollups
from stoker.storage.queue import lanes, outcomes, servers
from stoker.storage.schema import queue
from stoker.values.runs import Outcome
from tests.support.claiming import claim_jobs

on_both_databases = pytest.mark.parametrize("database_url", ["sqlite", "postgres"], indirect=True)

DECLINED = ErrorInfo("Declined", "card declined", place="shop.py:7 in charge")
TIMEOUT = ErrorInfo("TimeoutError", "no answer", place="shop.py:9 in charge")
#: However slowly a test runs, no server goes silent by itself.
LONG_TIMEOUTS = {"heartbeat_interval": 0.01, "aborted_after": 600, "server_timeout": 1200}


def charge(password: str = "") -> None:
    """Never run."""


class World:
    def __init__(self, url):
        self.app = Stoker(url, **LONG_TIMEOUTS)
        self.charge = self.app.task(name="charge")(charge)
        self.database = self.app.database
        self.server = self.start_server("web-1")

    def start_server(self, name, **settings):
        with self.database.write() as tx:
            return servers.register(tx, name, self.app.settings.changed(**settings), ["charge"], [])

    def stop_server(self, server):
        with self.database.write() as tx:
            servers.deregister(tx, server.id)

    def silence(self, server):
        self.age(queue.servers, server.id, 700, "heartbeat_at", "started_at")

    def declare_dead(self, server):
        with self.database.write() as tx:
            assert servers.declare_dead(tx, server)

    def give_up_on(self, server):
        """Declare it dead, and let the time pass for which that keeps its alert open."""
        self.declare_dead(server)
        self.age(queue.servers, server.id, 601, "ended_at")

    def age(self, table, row_id, seconds, *columns):
        earlier = {column: table.c[column] - seconds for column in columns}
        which = [] if row_id is None else [table.c.id == row_id]
        with self.database.write() as tx:
            tx.execute(table.update().where(*which).values(earlier))

    def start(self, count=1, **arguments):
        """Enqueue this many new jobs, and claim all that wait."""
        self.charge.enqueue_many([arguments] * count)
        with self.database.write() as tx:
            return [
                run
                for lane in lanes.heads(tx)
                for run in claim_jobs(tx, lane, 100_000, self.server.id, 3)
            ]

    def end(self, runs, error=None, retry_in=None, seconds=0.0):
        with self.database.write() as tx:
            for run in runs:
                run.outcome = Outcome.FAILED if error else Outcome.SUCCEEDED
                run.started_at, run.finished_at = tx.now - seconds, tx.now
                run.error, run.retry_in = error, retry_in
            outcomes.record(tx, runs)
            rollups.roll_up(tx)
        return [run.job_id for run in runs]

    def fail(self, count=1, error=DECLINED, retry_in=None):
        return self.end(self.start(count), error, retry_in)

    def watcher(self, *urls, in_server=True, **settings):
        """A background thread that is not started, and has had its first round."""
        settings = self.app.settings.changed(alert_urls=urls, **settings)
        watcher = BackgroundThread(self.database, settings, in_server=in_server)
        watcher.run_round()
        return watcher

    def alerts(self):
        return Alerts(self.app.admin).page()

    def open_kinds(self):
        return sorted(alert.kind for alert in self.alerts().open)


def settle(*watchers):
    """Run enough rounds for any change to be made, and wait for its messages."""
    for _ in range(3):
        for watcher in watchers:
            watcher.run_round()
        for thread in threading.enumerate():
            # A thread that is still starting cannot be joined. The test thread that started
            # it waits for it instead.
            if thread.name == "stoker-delivery" and thread.is_alive():
                thread.join(30)
