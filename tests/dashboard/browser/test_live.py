"""Pages that update while someone is using them."""

from playwright.sync_api import expect

from stoker.dashboard.auth.hosted import HostedBackend
from stoker.errors import StorageError
from tests.dashboard.browser.support import press, refresh, row, select, selected_ids
from tests.dashboard.pages.sample_data import gateway_error, populate, report
from tests.support.scene import ids


def fail(*_):
    raise StorageError("The database is not answering.")


def test_refreshes_keep_panels_selection_typing_focus_and_scroll(scene, page):
    jobs = [scene.failed(gateway_error()) for _ in range(40)]
    page.goto("jobs/failed")
    row(page, jobs[20]).locator("summary").click()
    select(page, jobs[19])
    select(page, jobs[18])
    page.keyboard.press("/")
    page.keyboard.type("half a wor")
    place = row(page, jobs[20]).bounding_box()["y"]
    assert page.evaluate("scrollY") > 0

    newer = scene.failed(gateway_error())
    refresh(page, times=3)
    expect(page.get_by_text("New rows are waiting")).to_be_in_viewport()

    expect(row(page, jobs[20]).get_by_text("line 42, in charge")).to_be_visible()
    assert selected_ids(page) == ids(jobs[18], jobs[19])
    expect(page.locator("#search")).to_be_focused()
    expect(page.locator("#search")).to_have_value("half a wor")
    assert abs(row(page, jobs[20]).bounding_box()["y"] - place) <= 1

    row(page, jobs[20]).locator("summary").click()
    page.keyboard.press("Escape")
    refresh(page)
    expect(row(page, newer)).to_have_count(1)
    expect(page.get_by_text("New rows are waiting")).to_be_hidden()


def test_the_row_under_the_pointer_keeps_its_place_and_stays_current(scene, page):
    job = scene.send.enqueue()
    page.goto("jobs/all")
    row(page, job).hover()
    scene.fail(job)
    scene.failed()
    refresh(page)
    expect(row(page, job)).to_contain_text("Failed")

    page.goto("jobs/failed")
    row(page, job).get_by_role("checkbox").hover()
    place = row(page, job).bounding_box()["y"]
    # A new cause makes the table above the list longer, and then shorter.
    newer = scene.failed(gateway_error())
    for change in (lambda: None, lambda: scene.admin.delete(ids(newer, job))):
        change()
        refresh(page)
        assert abs(row(page, job).bounding_box()["y"] - place) <= 1
    page.mouse.move(0, 0)
    refresh(page)
    expect(row(page, job)).to_have_count(0)


def test_a_batchs_row_stays_current_under_the_pointer(scene, page):
    with scene.app.batch("import") as batch:
        job = scene.send.using(batch=batch).enqueue()
    page.goto(f"batches/{batch.id}")
    row(page, job).hover()
    scene.succeed(job)
    refresh(page)
    expect(row(page, job)).to_contain_text("Succeeded")
    assert page.errors == []


def test_a_selection_keeps_the_state_and_run_that_were_shown(scene, page):
    left, failed_again, unchanged = jobs = [scene.failed() for _ in range(3)]
    page.goto("jobs/failed")
    page.get_by_label("Tick every row").click()
    scene.admin.requeue(ids(left, failed_again))
    scene.fail(failed_again)
    refresh(page, times=2)
    expect(row(page, left)).to_contain_text("No longer on this page")

    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.locator("#toasts")).to_contain_text("1 job deleted, 2 skipped")
    assert list(map(scene.state, jobs)) == ["enqueued", "failed", "deleted"]
    expect(row(page, left).or_(row(page, unchanged))).to_have_count(0)
    assert selected_ids(page) == []


def test_a_half_filled_run_form_and_a_scrolled_log_stay_as_they_were(scene, page):
    job = scene.send.enqueue()
    run = scene.start(job)
    report(scene, run, *map(str, range(100)))
    page.goto("tasks/shop.report")
    page.get_by_label("customer_id").fill("42")
    page.get_by_label("Delay").fill("5")
    refresh(page)
    expect(page.get_by_label("customer_id")).to_have_value("42")

    page.goto(f"jobs/{job.id}")
    log = page.get_by_role("group", name="Log")
    assert log.evaluate("log => log.scrollTop") > 1000
    log.evaluate("log => log.scrollTop = 50")
    refresh(page)
    assert log.evaluate("log => log.scrollTop") == 50


def test_an_earlier_runs_traceback_loads_when_opened_and_stays(scene, page):
    page.goto(f"jobs/{populate(scene).succeeded.id}")
    page.get_by_text("Traceback and log").click()
    expect(page.locator("#timeline").get_by_text("direct cause")).to_be_visible()
    refresh(page, times=2)
    expect(page.locator("#timeline").get_by_text("direct cause")).to_be_visible()
    expect(page.get_by_text('"said": "hello"')).to_be_visible()


def test_a_banner_shows_while_the_connection_or_the_database_is_down(scene, page, monkeypatch):
    job = scene.failed()
    page.goto("jobs/failed")
    banner = page.get_by_role("alert")
    page.context.set_offline(True)
    expect(banner).to_contain_text("cannot be reached")
    select(page, job)
    press(page, "Requeue")
    expect(page.locator("#toasts")).to_contain_text("cannot be reached")

    with monkeypatch.context() as outage:
        outage.setattr(type(scene.database), "read", fail)
        page.context.set_offline(False)
        expect(banner).to_contain_text("The database is not answering.")
    with monkeypatch.context() as outage:
        outage.setattr(HostedBackend, "_call_authorize", fail)
        refresh(page)
        expect(banner).to_contain_text("could not check who you are")
    refresh(page)
    expect(banner).to_be_hidden()
    assert selected_ids(page) == [job.id]

    elsewhere = {"location": page.url.replace("127.0.0.1", "localhost")}
    page.route(page.url, lambda route: route.fulfill(status=302, headers=elsewhere))
    page.wait_for_url(elsewhere["location"])
    page.errors.clear()


def test_a_page_opened_while_the_database_is_down_opens_once_it_is_back(scene, page, monkeypatch):
    with monkeypatch.context() as outage:
        outage.setattr(type(scene.database), "read", fail)
        page.goto("queues")
        expect(page.get_by_role("heading")).to_have_text("Waiting for the database")
    expect(page.get_by_role("heading", level=1)).to_have_text("Queues")
    page.errors.clear()


def test_polls_never_pile_up_and_pause_in_a_hidden_tab(page):
    def set_hidden(hidden):
        page.evaluate(
            """hidden => {
                Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    page.clock.install(time="2027-01-01")
    page.clock.pause_at("2027-01-02")
    page.goto("jobs/processing")
    # Requests are counted as they are made, and never answered.
    page.evaluate("() => { window.polls = 0; window.fetch = () => new Promise(() => polls++) }")

    set_hidden(True)
    page.clock.run_for(30_000)
    assert page.evaluate("polls") == 0
    set_hidden(False)
    page.clock.run_for(8_000)
    assert page.evaluate("polls") == 1
