"""An action that is sent from an open page after the sign-in has ended."""

import pytest
from fastapi.responses import RedirectResponse
from playwright.sync_api import expect

from stoker.dashboard import User
from tests.dashboard.browser.support import press
from tests.dashboard.pages.support import PREFIX
from tests.dashboard.support import mounted


@pytest.fixture
def host(app):
    """Its sign-in ends at the first action, so that no poll can notice it earlier."""
    app.database.prepare()
    host = mounted(app, lambda request: request.app.state.user, at=PREFIX)
    host.state.user, host.state.redirects = User("dana", "operator"), False

    @host.middleware("http")
    async def lapse(request, call_next):
        if request.method == "POST":
            if host.state.redirects:
                return RedirectResponse("/login", 303)
            host.state.user = None
        return await call_next(request)

    yield host
    host.routes[-1].app.state.database.close()


@pytest.mark.parametrize("by_proxy", [False, True])
def test_it_is_said_to_be_not_done_once(page, host, scene, by_proxy):
    scene.send.enqueue()
    host.state.redirects = by_proxy
    page.goto("queues")
    press(page.get_by_role("row").filter(has_text="default"), "Pause")
    if not by_proxy:
        expect(page.locator("#not-done")).to_be_visible()
        host.state.user = User("dana", "operator")
        page.reload()
    expect(page.locator("#toasts")).to_contain_text("Your last action was not done")
    page.reload()
    expect(page.locator("#toasts")).to_be_empty()
    assert not any(queue.paused for queue in scene.admin.queues())
    page.errors[:] = [error for error in page.errors if "401" not in error]
