"""Dumps a small database of the current revision: `python -m tests.stored.record`.

Run it once when a revision is released. The dumps of earlier revisions never change.
"""

import sqlite3
import subprocess
import tempfile
from contextlib import closing, redirect_stdout
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from unittest import mock
from zoneinfo import ZoneInfo

from pydantic import SecretStr
from starlette.testclient import TestClient

from stoker import current_job
from stoker.admin.auth import accounts
from stoker.admin.auth.accounts import Accounts
from stoker.admin.jobs.parts import update_parts
from stoker.dashboard import create_dashboard
from stoker.storage.migrations import HEAD
from stoker.storage.queue import run_reports
from stoker.values.actions import Actor
from stoker.values.runs import LogLine, RunReport
from tests.support import postgres
from tests.support.machine import until
from tests.support.project import Project
from tests.support.scene import Scene

FAR_OFF = datetime(2120, 1, 1, tzinfo=UTC)
FOR_EVER = 100 * 365 * 86400
#: The token of the enqueuer "checkout". A dump has only its digest.
TOKEN = "stoker_enqueuer_example"
TASKS = f"""
sys.path.append({str(Path(__file__).parents[2])!r})
from tests.stored.record import define_newer_tasks, define_tasks
app.configure(name="shop")
bill, (fulfil, label) = define_tasks(app), define_newer_tasks(app)
"""


def define_tasks(app):
    @app.task(name="shop.bill", concurrency=1, limit_key="{customer_id}")
    def bill(
        customer_id: int, month: date, pin: SecretStr | None = None, at: datetime | None = None
    ) -> str:
        if at:
            return str(at.tzinfo)
        job = current_job()
        secret = pin and pin.get_secret_value()
        return f"{customer_id} {month:%B} {secret} {job.last_checkpoint} {job.parent_results}"

    app.recurring("monthly", bill, cron="@monthly", timezone="Europe/Berlin", kwargs=call(0))
    return bill


def define_newer_tasks(app):
    """They use what revision 2 stores."""
    printer = app.limit("printer", concurrency=2, rate="100/s")

    @app.task(name="shop.apologise")
    def apologise(job_id: int) -> int:
        return job_id

    @app.task(
        name="shop.label",
        limits=[printer],
        fair_key="{tenant}",
        on_failure=apologise,
        retention=FOR_EVER,
    )
    def label(tenant: str) -> str:
        return f"{tenant} {current_job().meta}"

    def pay() -> date:
        """January only while the dump is made, so a step that runs again shows."""
        return date(2027, 1 if app.settings.release == "v2" else 12, 2)

    @app.task(name="shop.fulfil", queue="orders", retries=0)
    def fulfil(waits: str) -> str:
        job = current_job()
        paid, answer = job.step("pay", pay), None
        if waits == "sleep":
            job.sleep("nap", FAR_OFF)
        elif waits == "fan_out":
            answer = job.fan_out("labels", label, [{"tenant": "a"}, {"tenant": "b"}])
        else:
            answer = job.wait_for("approval", timeout=FOR_EVER)
        return f"{paid:%B} {answer}"

    app.recurring("payday", label, cron="0 9 15W * *", kwargs={"tenant": "payroll"})
    return fulfil, label


def call(customer_id):
    return {"customer_id": customer_id, "month": date(2027, 1, 1)}


def fill(directory, url):
    with redirect_stdout(None), closing(Project(Path(directory), url)) as project:
        tasks = project.define(TASKS, release="v2")
        admin = tasks.app.admin.acting_as(Actor("admin", "cli"))
        add_waiting_jobs(project, admin)
        scene = Scene(tasks.app)
        add_labels(scene, tasks.label, admin)
        add_bills(scene, tasks.bill, admin)
        tasks.app.database.write_with_retry(partial(update_parts, settings=tasks.app.settings))


def add_waiting_jobs(project, admin):
    """Jobs 1 to 3 sleep and wait, with 4 and 5 as children. Job 6 has an early signal."""
    fulfil = project.module.fulfil
    jobs = [fulfil.enqueue(waits) for waits in ("sleep", "signal", "fan_out")]
    server = project.server("--queues", "orders")
    until(lambda: [job.state for job in jobs] == ["scheduled", "awaiting", "awaiting"])
    admin.pause_recurring("payday")
    server.stop()
    admin.signal(fulfil.enqueue("signal").id, "approval", "early")


def add_labels(scene, label, admin):
    """Jobs 7 to 11. Job 10 is the handler of job 9."""
    label.using(meta={"plan": "gold"}, expires=FAR_OFF).enqueue("expiring")
    for tenant in ("first call", "last call"):
        label.using(unique="key", debounce="1h").enqueue(tenant)
    scene.fail(label.enqueue("failed"))
    with mock.patch.object(accounts, "new_secret", return_value="example"):
        Accounts(scene.database, admin.actor).create_token("checkout", "enqueuer")
    with client(scene.app) as http:
        http.post("/api/tasks/shop.label/run", json={"args": {"tenant": "http"}}).raise_for_status()
    rule = {"cron": "0 22 1-7 * SAT", "days": "both", "kwargs": {"tenant": "weekend"}}
    admin.add_recurring("first saturday", label, **rule)
    admin.pause_recurring("first saturday")


def client(app):
    dashboard = create_dashboard(app, authorize=lambda _: None)
    return TestClient(dashboard, headers={"Authorization": f"Bearer {TOKEN}"})


def add_bills(scene, bill, admin):
    """One job for each customer from 1 to 9, as in the dumps of revision 1."""
    app, server = scene.app, scene.server("web-1:17", silent_for=0.001)
    scene.finish(scene.start(first := bill.enqueue(**call(1)), server), result='"paid"')
    scene.fail(bill.enqueue(**call(2)))
    scene.fail(bill.enqueue(**call(3)), retry_in=1)
    admin.delete([bill.enqueue(**call(4)).id])
    bill.using(at=FAR_OFF, unique="five").enqueue(**call(5))
    run = scene.start(bill.enqueue(**call(6)), server)
    with scene.writing() as tx:
        line = LogLine(1, tx.now, "INFO", "shop", "Halfway é")
        run_reports.store(tx, [RunReport(run.job_id, run.number, (1, 2), "50", logs=[line])])
    seventh = bill.using(priority=5, queue="urgent").enqueue(**call(7), pin=SecretStr("4711-x"))
    bill.using(after=[first, seventh]).enqueue(**call(8))
    with app.batch("January") as batch:
        bill.using(batch=batch).enqueue(**call(9), at=FAR_OFF.astimezone(ZoneInfo("Asia/Tokyo")))
    admin.pause_recurring("monthly")
    admin.pause_queue("reports")
    Accounts(app.database, admin.actor).add_user("admin", "operator", "a long password")
    scene.roll_up(bill, succeeded=1, failed=2)


def main():
    here = Path(__file__).parent
    with tempfile.TemporaryDirectory() as directory:
        fill(directory, f"sqlite:///{directory}/jobs.db")
        with closing(sqlite3.connect(f"{directory}/jobs.db")) as database:
            (here / f"{HEAD:04}.sqlite.sql").write_text("\n".join(database.iterdump()) + "\n")
    with tempfile.TemporaryDirectory() as directory, postgres.Postgres() as server:
        fill(directory, url := server.create_database())
        command = [postgres.programs() / "pg_dump", "--inserts", "--no-owner", url]
        lines = subprocess.check_output(command, text=True).splitlines(keepends=True)
        statements = [line for line in lines if line.strip() and not line.startswith(("--", "\\"))]
        (here / f"{HEAD:04}.postgres.sql").write_text("".join(statements))


if __name__ == "__main__":
    main()
