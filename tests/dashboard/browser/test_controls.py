import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.browser.support import press, refresh, row, select, selected_ids
from tests.dashboard.pages.sample_data import populate
from tests.support.scene import ids


def test_shift_click_selects_a_range_and_the_keyboard_does_the_rest(scene, page):
    jobs = [scene.failed() for _ in range(6)]
    page.goto("")
    page.keyboard.type("gf")
    page.wait_for_url("**/jobs/failed")
    expect(page.get_by_role("button", name="Requeue", exact=True)).to_be_disabled()
    select(page, jobs[1])
    select(page, jobs[4], modifiers=["Shift"])
    assert selected_ids(page) == ids(*jobs[1:5])

    page.keyboard.press("Escape")
    page.keyboard.type("jxjx")
    assert selected_ids(page) == ids(*jobs[2:4])
    page.keyboard.press("Shift+R")
    expect(page.locator("#toasts")).to_contain_text("2 jobs requeued")
    assert scene.found(state="enqueued") == ids(*jobs[2:4])
    expect(row(page, jobs[2])).to_have_count(0)
    page.keyboard.type("jx")
    assert selected_ids(page) == ids(jobs[0])

    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()


def test_a_possibly_aborted_job_is_requeued_only_after_a_warning(scene, page):
    job = populate(scene).aborted
    page.goto(f"jobs/{job.id}")
    press(page, "Requeue")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("Waiting is safer")
    press(dialog, "Cancel")
    refresh(page)
    assert scene.state(job) == "processing"

    press(page, "Requeue")
    press(dialog, "Requeue")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Enqueued")


def test_search_suggests_then_all_its_matches_are_deleted_with_progress(scene, page):
    scene.send.enqueue_many([{}] * 3000)
    kept = scene.report.enqueue(1)
    page.goto("queues")
    page.keyboard.type("/tas")
    page.get_by_role("option", name="task:").first.click()
    expect(page.get_by_role("option").first).to_contain_text("shop.emails.send")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile(r"/jobs/all\?q=task%3Ashop.emails.send"))

    page.get_by_role("button", name="Delete all matching").focus()
    page.keyboard.down("Enter")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    assert page.get_by_role("dialog").is_visible()
    with page.expect_response(re.compile(r"/operations/\d+")) as started:
        press(page.get_by_role("dialog"), "Delete 3,000 jobs")
    assert "<progress" in started.value.text()
    expect(page.locator("#toasts")).to_contain_text("3,000 jobs deleted")
    assert scene.found(state="enqueued") == [kept.id]


def test_a_list_is_updated_as_soon_as_a_bulk_action_ends(scene, page, monkeypatch):
    monkeypatch.setattr(type(scene.admin), "finish_in_background", lambda *_: None)
    job = scene.failed()
    page.clock.install(time="2027-01-01")
    page.clock.pause_at("2027-01-02")
    page.goto("jobs/failed")
    # htmx settles on a timer, and the page's own timer stands still.
    page.evaluate("htmx.config.defaultSettleDelay = 0")
    press(page, "Delete all")
    press(page.get_by_role("dialog"), "Delete 1 job")
    expect(page.locator("#toasts")).to_contain_text("Deleting")
    page.reload()
    page.evaluate("htmx.config.defaultSettleDelay = 0")
    expect(page.locator("#toasts")).to_contain_text("Deleting")
    refresh(page)
    scene.admin.finish(1)
    page.clock.run_for(400)
    expect(row(page, job)).to_have_count(0)


def test_a_double_click_acts_once(scene, page):
    scene.admin.add_recurring("nightly", scene.send, every=3600)
    page.goto("recurring")
    page.get_by_role("button", name="Trigger now").hover()
    for click in (1, 2):
        page.mouse.down(click_count=click)
        page.mouse.up(click_count=click)
        expect(page.locator("#toasts")).to_contain_text("Enqueued job")
        refresh(page)
    press(page, "Pause")
    expect(page.locator("#toasts")).to_contain_text("Paused nightly")
    assert scene.admin.list_counts()["all"] == 1


def test_an_action_that_waits_behind_a_slow_one_is_sent_once(scene, page):
    scene.admin.add_recurring("nightly", scene.send, every=3600)
    held = []
    page.route("**/pause", lambda route: held.append(route))
    page.goto("recurring")
    with page.expect_request("**/pause"):
        press(page, "Pause")
    for _ in range(2):
        press(page, "Trigger now")
    held.pop().continue_()
    press(page, "Resume")
    expect(page.locator("#toasts")).to_contain_text("Resumed nightly")
    assert scene.admin.list_counts()["all"] == 1


def test_the_chosen_theme_lasts_and_times_are_local_on_hover(scene, page):
    job = scene.failed()
    page.goto("")
    expect(page.locator("canvas")).to_have_count(2)
    press(page, "Switch theme")
    expect(page.locator("canvas")).to_have_count(2)

    page.goto("jobs/failed")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    refresh(page)
    expect(row(page, job).locator("time")).to_have_attribute("title", re.compile(r"GMT\+9"))


def test_a_second_requeue_key_on_a_job_that_has_just_succeeded_asks_first(scene, page):
    job = scene.failed()
    page.goto(f"jobs/{job.id}")
    page.keyboard.press("Shift+R")
    expect(page.locator("#toasts")).to_contain_text("1 job requeued")
    scene.succeed(job)
    refresh(page)
    expect(page.get_by_role("heading", level=1)).to_contain_text("Succeeded")

    page.keyboard.press("Shift+R")
    expect(page.get_by_role("dialog")).to_contain_text("already succeeded")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert scene.state(job) == "succeeded"


def test_ticks_outlast_a_cancelled_dialog_and_a_time_is_read_in_the_browsers_zone(scene, page):
    job = scene.send.enqueue()
    page.goto("jobs/enqueued")
    select(page, job)
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Cancel")
    assert selected_ids(page) == [job.id]

    press(page, "Move")
    page.get_by_label("Time").fill("2031-01-31 14:00")
    page.keyboard.press("Enter")
    expect(page.locator("#toasts")).to_contain_text("1 job moved")
    assert str(scene.admin.job(job.id).due_at) == "2031-01-31 05:00:00+00:00"


@pytest.mark.parametrize("width", [1280, 390])
def test_the_toast_with_undo_leaves_next_page_uncovered(scene, page, width):
    jobs = scene.send.using(delay=600).enqueue_many([{}] * 60)
    page.set_viewport_size({"width": width, "height": 700})
    page.goto("jobs/scheduled")
    select(page, jobs[49])
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_role("button", name="Undo")).to_be_in_viewport()
    assert page.get_by_role("link", name="Next page").evaluate(
        """link => {
            const { x, y, width, height } = link.getBoundingClientRect();
            return document.elementFromPoint(x + width / 2, y + height / 2) === link;
        }"""
    )
    press(page, "Undo")
    expect(page.locator("#toasts")).to_contain_text("1 job restored")
    assert scene.state(jobs[49]) == "scheduled"
