"""What each released revision stored opens whole, and its unfinished jobs run."""

from pathlib import Path

import psycopg
import pytest

from stoker.admin.auth.accounts import Accounts
from tests.stored.record import FAR_OFF, call
from tests.support.project import QUICK_RECOVERY

HERE = Path(__file__).parent
STATES = "succeeded failed scheduled deleted scheduled processing enqueued awaiting enqueued"
TASKS = f"""
sys.path.append({str(HERE.parents[1])!r})
from tests.stored.record import define_tasks
bill = define_tasks(app)
"""


@pytest.fixture(params=sorted(file.name[:4] for file in HERE.glob("*.sqlite.sql")))
def restored(request, project):
    if project.url.startswith("sqlite"):
        with project.sqlite() as database:
            database.executescript((HERE / f"{request.param}.sqlite.sql").read_text())
    else:
        with psycopg.connect(project.url) as database:
            database.execute((HERE / f"{request.param}.postgres.sql").read_text())
    forever = 100 * 365 * 86400
    project.define(TASKS, retention=forever, audit_retention=forever, **QUICK_RECOVERY)
    project.module.app.configure(name="shop")
    return project


def test_everything_that_was_stored_can_be_read(restored):
    app = restored.module.app
    admin = app.admin
    jobs = dict(enumerate(map(admin.job, range(1, 10)), 1))
    assert [job.state for job in jobs.values()] == STATES.split()
    assert admin.counts() == {state: STATES.split().count(state) for state in STATES.split()}
    assert [job.args["customer_id"] for job in jobs.values()] == list(jobs)
    assert (jobs[1].result, jobs[1].server.name) == ("paid", "web-1:17")
    assert [entry.state for entry in jobs[2].history] == ["enqueued", "processing", "failed"]
    assert (jobs[2].error.message, jobs[3].failures) == ("boom", 1)
    assert jobs[4].history[-1].actor == "admin"
    assert jobs[5].due_at == FAR_OFF
    assert (jobs[6].progress.done, admin.log(6).lines[0].message) == (1, "Halfway é")
    assert (jobs[7].queue, jobs[7].priority, jobs[7].args["pin"]) == ("urgent", 5, "[hidden]")
    assert admin.batch(jobs[9].batch_id).name == "January"
    assert (admin.schedule("monthly").paused, admin.schedule("monthly").timezone) == (
        True,
        "Europe/Berlin",
    )
    assert [queue.name for queue in admin.queues() if queue.paused] == ["reports"]
    assert {entry.actor for entry in admin.audit().items} == {"admin"}
    assert [user.name for user in Accounts(app.database, admin.actor).users()] == ["admin"]
    assert restored.module.bill.using(unique="five").enqueue(**call(5)).id == 5


def test_unfinished_jobs_run_and_new_ones_get_new_ids(restored):
    app = restored.module.app
    app.admin.requeue([3, 6])
    restored.server()
    seventh = "7 January 4711-x None []"
    assert {number: app.job(number).wait(60) for number in (3, 6, 7, 8, 9)} == {
        3: "3 January None None []",
        6: "6 January None 50 []",
        7: seventh,
        8: f"8 January None None {['paid', seventh]}",
        9: "Asia/Tokyo",
    }
    assert restored.module.bill.enqueue(**call(10)).id > 9
