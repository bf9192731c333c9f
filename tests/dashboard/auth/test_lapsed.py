"""An action that is sent after the sign-in has ended."""

import re
from html import unescape

import pytest
from fastapi.testclient import TestClient

from stoker.storage.queue import tasks
from tests.dashboard.support import PASSWORD, age, mounted, sign_in

SAID = 'id="not-done" role="alert">'
PAGE = "/ops/jobs/failed?q=a%20b"


def post(client, path, coming_from, **data):
    headers = {"referer": f"http://testserver{coming_from}", "accept": "text/html"}
    return client.post(f"/ops{path}", data=data, headers=headers)


def return_page(reply):
    return unescape(re.search(r'name="next" value="(.*?)"', reply.text)[1])


@pytest.fixture
def client(accounts, launch):
    accounts.add_user("dana", "operator", PASSWORD)
    client = launch(root_path="/ops")
    sign_in(client, at="/ops")
    return client


def test_it_is_said_to_be_not_done_and_signing_in_leads_back_without_it(client, database):
    age(database, 86400)
    refused = post(client, "/queues/pause", PAGE, name="default")
    assert (refused.status_code, SAID in refused.text) == (401, True)
    assert sign_in(client, at="/ops", next=return_page(refused)).headers["location"] == PAGE
    with database.read() as tx:
        assert not tasks.paused(tx)


def test_a_page_or_a_wrong_password_is_no_action(client):
    client.cookies.clear()
    assert SAID not in client.get(PAGE).text
    assert SAID not in sign_in(client, password="wrong guess", at="/ops").text


def test_a_dialog_without_javascript_leads_back_to_the_page_before_it(client, database):
    post(client, "/actions", PAGE, action="delete", job="1:failed:1")
    age(database, 86400)
    assert f"/ops{return_page(post(client, '/actions', '/ops/actions'))}" == PAGE


@pytest.mark.parametrize("coming_from", ["/other", "/ops/actions", "/ops//other.example"])
def test_an_address_that_is_no_page_leads_to_the_overview(client, coming_from):
    client.cookies.clear()
    assert return_page(post(client, "/actions", coming_from)) == "/"


def test_the_sign_in_link_leads_back_once(database, launch):
    client = launch(root_path="/ops")
    assert SAID in post(client, "/actions", PAGE).text
    link = f"/ops/login?token={client.app.token}"
    followed = [client.get(link, follow_redirects=False).headers["location"] for _ in range(2)]
    assert followed == [PAGE, "/ops/"]


def test_a_mounted_dashboard_links_back_because_a_reload_would_repeat_it(database, database_url):
    refused = post(TestClient(mounted(database_url, at="/ops")), "/actions", PAGE).text
    assert SAID in refused and f'href="{PAGE}"' in refused and "reload" not in refused
