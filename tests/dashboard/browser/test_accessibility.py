import time
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from stoker.admin.alerts import Alerts
from stoker.admin.background import BackgroundThread
from stoker.redaction.redactor import DEFAULT_REDACTOR
from stoker.storage.maintenance import scheduler
from tests.dashboard.browser.support import press, row, select
from tests.dashboard.pages.sample_data import populate
from tests.dashboard.pages.support import PAGES

AXE = Path(__file__).parents[2] / "vendor" / "axe.min.js"
NAME = "a_name_that_goes_on_and_on_" * 4

# axe has a rule for this, link-in-text-block, but it gives no verdict when some text covers the
# centre of the link's block. So its result depends on the width of words such as "5 s ago".
LINKS_IN_TEXT_WITHOUT_UNDERLINE = """() => {
    const isInline = element => /^inline(-block)?$/.test(getComputedStyle(element).display);
    const blockOf = element => isInline(element) ? blockOf(element.parentElement) : element;
    const hasPlainText = element => [...element.childNodes].some(node =>
        node instanceof Text ? node.data.trim()
        : node instanceof HTMLElement && !node.href && isInline(node) && hasPlainText(node));
    return [...document.links]
        .filter(link => isInline(link) && hasPlainText(blockOf(link)))
        .filter(link => getComputedStyle(link).textDecorationLine !== "underline")
        .map(link => `link in text has no underline: ${link.outerHTML}`);
}"""

AXE_VIOLATIONS_AND_OVERFLOW = """async () => {
    // Selectors are costly to compute, and are not used here.
    const {violations} = await axe.run({resultTypes: ["violations"], selectors: false});
    const found = violations.map(each => `${each.id}: ${each.nodes[0].html}`);
    if (document.documentElement.scrollWidth > innerWidth) found.push("too wide");
    return found;
}"""


@pytest.fixture
def clock(monkeypatch, host):
    """Time moves only when the test moves it, and no alert opens in the background."""
    host.routes[-1].app.state.background.stop()
    clock = SimpleNamespace(now=datetime(2027, 1, 15, 12, tzinfo=UTC).timestamp())
    monkeypatch.setattr(time, "time", lambda: clock.now)
    return clock


def add_schedules(scene, clock):
    """Add one that has missed, fired and skipped, and one that has not fired yet."""
    fired = scene.admin.add_recurring("fired", scene.send, every=60)
    for seconds in (300, 60, 60):
        clock.now += seconds
        with scene.writing() as tx:
            scheduler.fire_due(tx, fired.app, 0, DEFAULT_REDACTOR)
    clock.now += 5
    outcomes = [firing.outcome for firing in scene.admin.schedule(fired.id).firings]
    assert sorted(outcomes) == ["enqueued", "missed", "skipped"]
    scene.admin.add_recurring("not fired", scene.send, every=60)


def open_alerts(scene):
    background = BackgroundThread(scene.database, scene.app.settings, in_server=False)
    for _ in range(2):
        background.run_round()
    assert Alerts(scene.admin).page().open


def faults(page):
    checks = (LINKS_IN_TEXT_WITHOUT_UNDERLINE, AXE_VIOLATIONS_AND_OVERFLOW)
    return [f"{page.url} {fault}" for check in checks for fault in page.evaluate(check)]


@pytest.mark.timeout(400)
@pytest.mark.parametrize(("theme", "width"), [("light", 1280), ("dark", 375)])
def test_no_page_has_an_accessibility_fault_or_overflows(scene, clock, page, theme, width):
    add_schedules(scene, clock)
    jobs = populate(scene, NAME, text="unbroken" * 60)
    open_alerts(scene)
    page.add_init_script(path=AXE)
    # A hidden tab does not poll, so no page changes while it is checked.
    page.add_init_script("Object.defineProperty(document, 'hidden', {value: true})")
    page.emulate_media(color_scheme=theme)
    page.set_viewport_size({"width": width, "height": 800})
    details = [
        f"/jobs/{job.id}" for job in (jobs.failed, jobs.running, jobs.aborted, jobs.succeeded)
    ]
    details += [f"/recurring/{schedule.id}" for schedule in scene.admin.recurring().items]
    details += [f"/queues/{NAME}", "/tasks/shop.report", "/batches/1", "/jobs/failed?q=no-match"]

    found = []
    for path in (*PAGES, *details):
        page.goto(path[1:])
        found += faults(page)

    page.goto("jobs/failed")
    row(page, jobs.failed).locator("summary").click()
    select(page, jobs.failed)
    page.locator("#search").click()
    page.get_by_role("option").first.wait_for()
    found += faults(page)
    page.keyboard.press("Escape")
    press(page, "Delete")
    found += faults(page)
    press(page.get_by_role("dialog"), "Delete")
    page.get_by_text("1 job deleted").wait_for()
    found += faults(page)
    assert found == []
