"""Real servers, watched and repaired from a real browser."""

from playwright.sync_api import expect

from tests.dashboard.browser.support import press, row, select
from tests.dashboard.support import on_both_databases
from tests.support.machine import until
from tests.support.project import QUICK_RECOVERY

TASKS = """
@app.task
def slow():
    logging.getLogger("shop").warning("halfway there")
    current_job().progress(1, 2)
    hold("slow")
    return "all done"

@app.task(retries=0)
def flaky():
    if not (HERE / "fixed.open").exists():
        raise RuntimeError("the printer is on fire")
"""


@on_both_databases
def test_a_killed_servers_job_is_flagged_then_rescued_and_failures_are_repaired(project, page):
    tasks = project.define(TASKS, **QUICK_RECOVERY)
    doomed = project.server()
    job, to_requeue, to_delete = tasks.slow.enqueue(), tasks.flaky.enqueue(), tasks.flaky.enqueue()
    until(lambda: tasks.app.admin.counts()["failed"] == 2)
    page.goto("jobs/processing")
    expect(row(page, job)).to_contain_text("Running")
    page.evaluate("window.neverReloaded = true")

    doomed.kill()
    expect(row(page, job)).to_contain_text("Possibly aborted")
    rescuer = project.server()
    expect(row(page, job)).to_contain_text(f":{rescuer.pid}")
    expect(page.get_by_text("Possibly aborted")).to_have_count(0)
    assert page.evaluate("window.neverReloaded")

    page.goto("jobs/failed")
    expect(row(page, to_requeue)).to_contain_text("the printer is on fire")
    project.release("fixed")
    select(page, to_requeue)
    press(page, "Requeue")
    expect(page.locator("#toasts")).to_contain_text("1 job requeued")
    to_requeue.wait(30)
    expect(row(page, to_requeue)).to_have_count(0)

    select(page, to_delete)
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_text("No failed jobs")).to_be_visible()
    assert tasks.app.admin.job(to_delete.id).state == "deleted"


def test_a_running_jobs_page_shows_its_log_progress_stack_and_then_its_result(project, page):
    tasks = project.define(TASKS)
    job = tasks.slow.enqueue()
    page.goto(f"jobs/{job.id}")
    expect(page.locator("#diagnosis")).to_contain_text("No server")

    project.server()
    expect(page.get_by_role("group", name="Log")).to_contain_text("halfway there")
    expect(page.locator("#diagnosis")).to_contain_text("50%")
    press(page, "Show stack")
    expect(page.locator("#stack")).to_contain_text('hold("slow")')

    project.release("slow")
    expect(page.get_by_text('"all done"')).to_be_visible()
    expect(page.get_by_role("group", name="Log")).to_contain_text("halfway there")
    expect(page.locator("#arguments")).to_contain_text("Arguments")
