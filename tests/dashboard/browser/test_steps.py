from playwright.sync_api import expect

from tests.dashboard.browser.support import press, refresh
from tests.dashboard.browser.test_accessibility import AXE, faults
from tests.dashboard.pages.orders import Orders


def test_a_signal_is_sent_by_keyboard_and_nothing_open_or_typed_is_lost(app, page):
    orders = Orders(app)
    job = orders.place("signal")
    page.add_init_script(path=AXE)
    page.set_viewport_size({"width": 375, "height": 800})
    page.goto(f"jobs/{job.id}")
    page.locator("#step-1 summary").click()
    assert faults(page) == []

    page.keyboard.press("Shift+S")
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_label("Value")).to_be_focused()
    page.keyboard.type('{"by": "ops"')
    press(dialog, "Send")
    expect(dialog.get_by_role("alert")).to_contain_text("JSON")
    assert "422" in page.errors.pop()
    refresh(page)
    dialog.get_by_label("Value").press("}")
    press(dialog, "Send")
    expect(dialog).to_have_count(0)

    orders.run()
    assert job.wait() == {"by": "ops"}
    refresh(page)
    expect(page.locator("#step-3")).to_contain_text("Sent by dana")
    expect(page.locator("#step-1 pre")).to_be_visible()
