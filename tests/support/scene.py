"""Jobs and servers in any state, reached through the real transitions but with no process."""

from contextlib import contextmanager
from datetime import date

from sqlalchemy import update

from stoker.error_info import ErrorInfo
from stoker.server.heartbeat import register
from stoker.storage.maintenance import due_work, rollups
from stoker.storage.queue import batches, continuations, outcomes, servers
from stoker.storage.schema.queue import jobs
from stoker.values.histogram import Histogram
from stoker.values.run_stats import RunStats
from stoker.values.runs import Lane, Outcome
from tests.support.claiming import claim_jobs

BOOM = ErrorInfo("ValueError", "boom", "Traceback\nValueError: boom\n", "shop.py:7 in send")


class Scene:
    """It has two tasks: `send`, which takes anything, and `report` on the queue reports."""

    def __init__(self, app):
        self.app = app
        self.admin = app.admin
        self.database = app.database
        self.database.prepare()
        self._default_server = None

        def send(**anything): ...
        def report(customer_id: int, month: date | None = None): ...

        self.send = app.task(name="shop.emails.send")(send)
        self.report = app.task(name="shop.report", queue="reports", retries=3)(report)

    def task(self, name, **options):
        return self.app.task(name=name, **options)(lambda **anything: None)

    @contextmanager
    def writing(self, ago=0):
        with self.database.write() as tx:
            yield tx.at(tx.now - ago)

    def server(self, name="web-1:17", silent_for=0, **settings):
        """It knows the tasks defined so far. Unless silent, it stays alive through any test."""
        given = self.app.settings
        patient = {} if silent_for else {"aborted_after": 600, "server_timeout": 1200}
        self.app.settings = given.changed(**patient | settings)
        with self.writing(silent_for) as tx:
            server = register(tx, name, self.app)
        self.app.settings = given
        return server

    def end(self, server):
        with self.writing() as tx:
            servers.declare_dead(tx, server)

    def start(self, job, server=None, ago=0):
        server = server or self._default_server
        if server is None:
            server = self._default_server = self.server()
        with self.writing(ago) as tx:
            row = tx.execute(jobs.select().where(jobs.c.id == job.id)).one()
            (run,) = claim_jobs(tx, Lane(row.queue, row.task, row.handling), [job.id], server.id, 3)
        run.started_at = tx.now
        self.overwrite(job, started_at=tx.now, listed_at=tx.now)
        return run

    def finish(self, run, outcome=Outcome.SUCCEEDED, **fields):
        with self.writing() as tx:
            run.outcome, run.finished_at = outcome, tx.now
            for name, value in fields.items():
                setattr(run, name, value)
            outcomes.record(tx, [run])

    def succeed(self, job, result=None):
        self.finish(self.start(job), result=result)
        return job

    def fail(self, job, error=BOOM, retry_in=None):
        self.finish(self.start(job), Outcome.FAILED, error=error, retry_in=retry_in)
        return job

    def failed(self, error=BOOM, **arguments):
        return self.fail(self.send.enqueue(**arguments), error)

    def lose(self, job):
        server = self.server("doomed:1")
        run = self.start(job, server)
        self.end(server)
        self.maintenance()
        return run

    def maintenance(self):
        steps = (due_work.enqueue_due, outcomes.rescue_orphans, batches.close_finished)
        for step in (*steps, continuations.advance, continuations.advance):
            with self.writing() as tx:
                step(tx)

    def roll_up(self, task, succeeded=0, failed=0, seconds=1.0, ago=0):
        attempts = succeeded + failed
        times, waits = Histogram.of([seconds] * succeeded), Histogram.of([0.5] * attempts)
        run_stats = RunStats(
            0, succeeded, failed, seconds * succeeded, 0.5 * attempts, times, waits
        )
        with self.writing(ago) as tx:
            rollups.roll_up(tx, {(task.spec.queue, task.name): run_stats})

    def overwrite(self, job, **columns):
        with self.writing() as tx:
            tx.execute(update(jobs).where(jobs.c.id == job.id).values(columns))

    def state(self, job):
        return self.admin.job(job.id).state

    def found(self, query="", state=None):
        """The ids of all matches, which paging two at a time must give as well."""
        ids, cursor = [], None
        while True:
            page = self.admin.jobs(state, query, cursor=cursor, limit=2)
            ids += [job.id for job in page.items]
            if not (cursor := page.next):
                break
        assert ids == [job.id for job in self.admin.search(query, state)]
        assert page.total in (None, len(ids))
        return ids


def ids(*handles):
    return [job.id for job in handles]
