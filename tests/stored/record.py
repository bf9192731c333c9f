"""Dumps a small database of the current revision: `python -m tests.stored.record`.

Run it once when a revision is released. The dumps of earlier revisions never change.
"""

import sqlite3
import subprocess
import tempfile
from contextlib import closing
from datetime import UTC, date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from pydantic import SecretStr

from stoker import Stoker, current_job
from stoker.admin.auth.accounts import Accounts
from stoker.storage.migrations import HEAD
from stoker.storage.queue import run_reports
from stoker.values.actions import Actor
from stoker.values.runs import LogLine, RunReport
from tests.support import postgres
from tests.support.scene import Scene

FAR_OFF = datetime(2120, 1, 1, tzinfo=UTC)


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


def call(customer_id):
    return {"customer_id": customer_id, "month": date(2027, 1, 1)}


def fill(url):
    """Job N bills customer N."""
    app = Stoker(url, name="shop")
    bill, scene, admin = define_tasks(app), Scene(app), app.admin.acting_as(Actor("admin", "cli"))
    server = scene.server("web-1:17", silent_for=0.001)
    scene.finish(scene.start(bill.enqueue(**call(1)), server), result='"paid"')
    scene.fail(bill.enqueue(**call(2)))
    scene.fail(bill.enqueue(**call(3)), retry_in=1)
    admin.delete([bill.enqueue(**call(4)).id])
    bill.using(at=FAR_OFF, unique="five").enqueue(**call(5))
    run = scene.start(bill.enqueue(**call(6)), server)
    with scene.writing() as tx:
        line = LogLine(1, tx.now, "INFO", "shop", "Halfway é")
        run_reports.store(tx, [RunReport(run.job_id, run.number, (1, 2), "50", None, [line])])
    bill.using(priority=5, queue="urgent").enqueue(**call(7), pin=SecretStr("4711-x"))
    bill.using(after=[1, 7]).enqueue(**call(8))
    with app.batch("January") as batch:
        bill.using(batch=batch).enqueue(**call(9), at=FAR_OFF.astimezone(ZoneInfo("Asia/Tokyo")))
    admin.pause_recurring("monthly")
    admin.pause_queue("reports")
    Accounts(app.database, admin.actor).add_user("admin", "operator", "a long password")
    scene.roll_up(bill, succeeded=1, failed=2)
    app.close()


def main():
    here = Path(__file__).parent
    with tempfile.TemporaryDirectory() as directory:
        fill(f"sqlite:///{directory}/jobs.db")
        with closing(sqlite3.connect(f"{directory}/jobs.db")) as database:
            (here / f"{HEAD:04}.sqlite.sql").write_text("\n".join(database.iterdump()) + "\n")
    with postgres.Postgres() as server:
        fill(url := server.create_database())
        command = [postgres.programs() / "pg_dump", "--inserts", "--no-owner", url]
        lines = subprocess.check_output(command, text=True).splitlines(keepends=True)
        statements = [line for line in lines if line.strip() and not line.startswith(("--", "\\"))]
        (here / f"{HEAD:04}.postgres.sql").write_text("".join(statements))


if __name__ == "__main__":
    main()
