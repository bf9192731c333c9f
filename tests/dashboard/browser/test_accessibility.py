from pathlib import Path

import pytest

from tests.dashboard.browser.support import press, row, tick
from tests.dashboard.pages.shop import stock
from tests.dashboard.pages.support import PAGES

AXE = Path(__file__).parents[2] / "vendor" / "axe.min.js"
NAME = "a_name_that_goes_on_and_on_" * 4


def faults(page):
    return page.evaluate(
        """async () => {
            // Updates would only compete with the audit, and selectors are costly and not used.
            document.getElementById("live").dataset.every = 0;
            const {violations} = await axe.run({resultTypes: ["violations"], selectors: false});
            const found = violations.map(each => `${each.id}: ${each.nodes[0].html}`);
            if (document.documentElement.scrollWidth > innerWidth) found.push("too wide");
            return found.map(fault => `${location.pathname} ${fault}`);
        }"""
    )


@pytest.mark.timeout(400)
@pytest.mark.parametrize(("theme", "width"), [("light", 1280), ("dark", 375)])
def test_no_page_has_an_accessibility_fault_or_overflows(scene, page, theme, width):
    jobs = stock(scene, NAME, text="unbroken" * 60)
    page.add_init_script(path=AXE)
    page.emulate_media(color_scheme=theme)
    page.set_viewport_size({"width": width, "height": 800})
    details = [
        f"/jobs/{job.id}" for job in (jobs.failed, jobs.running, jobs.aborted, jobs.succeeded)
    ]
    details += [f"/queues/{NAME}", "/tasks/shop.report", "/recurring/1", "/batches/1"]

    found = []
    for path in (*PAGES, *details):
        page.goto(path[1:])
        found += faults(page)

    page.goto("jobs/failed")
    row(page, jobs.failed).locator("summary").click()
    tick(page, jobs.failed)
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
