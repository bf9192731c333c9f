from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from stoker.dashboard import User
from tests.dashboard.pages.support import PREFIX
from tests.dashboard.support import mounted, serving
from tests.support.machine import program

CHROMIUM = Path(__file__).with_name("chromium.sh")

expect.set_options(timeout=30_000)


@pytest.fixture
def database_url(request):
    """SQLite, unless the test asks for both."""
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_url")


# Not for the whole session: while Playwright is open, no other test can start an event loop.
@pytest.fixture(scope="module")
def browser():
    program("chromium", "chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser
        browser.close()


@pytest.fixture
def host(app):
    app.database.prepare()
    host = mounted(app, lambda request: User("dana", "operator"), at=PREFIX)
    yield host
    host.routes[-1].app.state.database.close()


@pytest.fixture
def site(host):
    with serving(host) as port:
        yield f"http://127.0.0.1:{port}{PREFIX}/"


@pytest.fixture
def page(browser, site):
    """The test fails if the console has an error that it did not take out of `page.errors`."""
    with browser.new_context(base_url=site, timezone_id="Asia/Tokyo", locale="en-GB") as context:
        page = context.new_page()
        page.errors = []
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
        yield page
        assert page.errors == []
