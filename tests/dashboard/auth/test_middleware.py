import re
import threading

import pytest
from fastapi import HTTPException
from fastapi.routing import iter_route_contexts
from fastapi.security import HTTPBasic
from fastapi.testclient import TestClient

from stoker.dashboard import User, create_dashboard
from stoker.errors import ConfigurationError
from tests.dashboard.support import INSIDE, bearer, by_header, mounted, on_both_databases

OPERATOR = {"x-role": "operator"}
DELETE = "/api/jobs/delete"
OPEN = {
    ("GET", "/healthz"),
    ("GET", "/login"),
    ("POST", "/login"),
    ("POST", "/logout"),
    ("GET", "/login/oidc"),
    ("GET", "/login/oidc/callback"),
}


@pytest.fixture
def client(database, database_url):
    return TestClient(create_dashboard(database_url, authorize=by_header))


def every_route(app):
    return {
        (method, re.sub(r"{[^}]+}", "1", route.path))
        for route in iter_route_contexts(app.routes)
        for method in route.methods or ()
    }


@pytest.mark.parametrize("kind", ["mounted", "standalone"])
def test_every_route_refuses_anonymous_requests_and_the_writes_of_viewers(
    kind, client, accounts, launch
):
    viewer = {"x-role": "viewer"}
    if kind == "standalone":
        viewer = bearer(accounts.create_token("reader", "viewer"))
        client = launch(
            oidc_issuer="http://127.0.0.1:1",
            oidc_client_id="id",
            oidc_client_secret="secret",
            oidc_viewers="a@example.com",
        )
    closed = every_route(client.app) - OPEN
    assert {
        ("GET", "/"),
        ("GET", "/metrics"),
        ("POST", DELETE),
        ("GET", "/api/openapi.json"),
    } <= closed
    for method, path in sorted(closed):
        assert client.request(method, path).status_code == 401, (method, path)
        status = client.request(method, path, headers=viewer).status_code
        assert status in ((200, 404, 422) if method in ("GET", "HEAD") else (403,)), (method, path)


def test_a_route_added_later_needs_a_user_too(client):
    client.app.post("/new")(lambda: "done")
    assert client.post("/new").status_code == 401
    assert client.post("/new", headers={"x-role": "viewer"}).status_code == 403
    assert client.post("/new", headers=OPERATOR).json() == "done"


def test_an_anonymous_visitor_is_told_how_to_sign_in_and_nothing_else(client):
    page, api = client.get("/jobs/failed"), client.get("/api/jobs")
    assert "authorize" in page.text and "jobs.db" not in page.text
    assert "Sign in" in api.json()["detail"]
    assert client.get("/no/such/page").status_code == 401
    assert client.get("/", headers={"hx-request": "true"}).headers["hx-refresh"] == "true"


def test_authorize_is_required(database_url):
    with pytest.raises(TypeError, match="authorize"):
        create_dashboard(database_url)
    with pytest.raises(ConfigurationError, match="authorize must be a function"):
        create_dashboard(database_url, authorize=None)


@pytest.mark.parametrize(
    "answer",
    [
        None,
        True,
        "operator",
        {"name": "dana", "role": "operator"},
        User("dana", "admin"),
        User("", "operator"),
        RuntimeError("the host's session store is down"),
        HTTPException(403),
        HTTPException(303, headers={"Location": "/login?next=/отчёт", "Retry-After": 30}),
    ],
    ids=repr,
)
def test_anything_but_a_user_with_a_role_is_refused(database, database_url, answer):
    def authorize(request):
        if isinstance(answer, Exception):
            raise answer
        return answer

    client = TestClient(mounted(database_url, authorize))
    for path in ("/jobs/", f"/jobs{INSIDE}"):
        assert client.get(path).status_code == 401
    poll = client.get("/jobs/", headers={"hx-request": "true"})
    assert poll.status_code == 401
    assert ("hx-refresh" in poll.headers) != isinstance(answer, RuntimeError)


def test_a_refusal_passes_on_the_hosts_challenge_and_sign_in_page(database, database_url):
    async def authorize(request):
        await HTTPBasic()(request)
        raise HTTPException(303, headers={"Location": "/enter?as=staff"})

    client = TestClient(mounted(database_url, authorize))
    assert client.get("/jobs/").headers["www-authenticate"] == "Basic"
    assert 'href="/enter?as=staff"' in client.get("/jobs/", auth=("dana", "wrong")).text


def test_a_plain_authorize_runs_off_the_event_loop_and_an_async_one_on_it(database, database_url):
    threads = {}

    def plain(request):
        threads["plain"] = threading.current_thread().name
        return User("dana", "viewer")

    class Awaited:
        async def __call__(self, request):
            threads["async"] = threading.current_thread().name
            return User("dana", "viewer")

    for authorize in (plain, Awaited(), Awaited().__call__):
        assert TestClient(mounted(database_url, authorize)).get(f"/jobs{INSIDE}").status_code == 200
    assert "worker" in threads["plain"] and "worker" not in threads["async"]


def test_authorize_sees_what_the_hosts_middleware_left(database, database_url):
    host = mounted(database_url, lambda request: User(request.state.user, request.app.state.role))
    host.state.role = "viewer"

    @host.middleware("http")
    async def sign_in(request, call_next):
        request.state.user = "dana"
        return await call_next(request)

    assert TestClient(host).get(f"/jobs{INSIDE}").status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"sec-fetch-site": "same-origin", "origin": "https://public.example"}, 200),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"sec-fetch-site": "cross-site", "origin": "http://testserver"}, 403),
        ({"origin": "http://testserver"}, 200),
        ({"origin": "https://testserver"}, 200),
        ({"origin": "http://public.example", "x-forwarded-host": "public.example"}, 200),
        ({"origin": "http://testserver", "x-forwarded-proto": "https"}, 403),
        ({"origin": "http://testserver:81"}, 403),
        ({"origin": "http://other.example"}, 403),
        ({"origin": "null"}, 403),
    ],
    ids=str,
)
def test_writes_from_other_sites_are_refused(client, headers, status):
    assert client.post(DELETE, json={"ids": [1]}, headers=OPERATOR | headers).status_code == status


def test_replies_allow_no_inline_code_and_are_not_stored(client):
    for reply in (client.get("/"), client.get("/", headers=OPERATOR), client.get("/healthz")):
        policy = reply.headers["content-security-policy"]
        assert "script-src 'self';" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert reply.headers["cache-control"] == "no-store"


def test_static_files_are_open_and_cached_only_under_their_own_version(client):
    link = re.search(r'href="(/static/[^"]+)"', client.get("/").text)[1]
    assert "immutable" in client.get(link).headers["cache-control"]
    assert client.get(f"{link}0").headers["cache-control"] == "no-cache"
    assert client.get("/static/missing.css").status_code == 404


def test_a_body_over_the_limit_is_refused_with_or_without_a_length(client):
    headers = OPERATOR | {"content-type": "application/json"}
    for body in (b" " * (4 * 2**20 + 1), iter([b" " * 2**20] * 5)):
        reply = client.post(DELETE, content=body, headers=headers)
        assert (reply.status_code, "4 MiB" in reply.json()["detail"]) == (413, True)


@on_both_databases
def test_text_that_cannot_be_stored_is_refused_by_name(client):
    as_json = OPERATOR | {"content-type": "application/json"}
    for reply in (
        client.get("/api/jobs?q=a%00b", headers=OPERATOR),
        client.get("/api/tasks/a%00b", headers=OPERATOR),
        client.get("/jobs/failed?q=%00", headers=OPERATOR),
        client.post(DELETE, content=r'{"ids": [1], "state": "\u0000"}', headers=as_json),
        client.post(DELETE, content=r'{"ids": [1], "x": [{"\ud800": 1}]}', headers=as_json),
    ):
        assert (reply.status_code, "NUL or a lone surrogate" in reply.text) == (422, True)


def test_errors_are_json_under_api_and_pages_elsewhere(client):
    assert client.get("/api/jobs/7", headers=OPERATOR).json() == {"detail": "There is no job 7."}
    page = client.get("/jobs/7", headers=OPERATOR)
    assert (page.status_code, "<html" in page.text, "no job 7" in page.text) == (404, True, True)
    wrong = client.post(DELETE, json={"ids": ["hunter2"]}, headers=OPERATOR)
    assert (wrong.status_code, wrong.json()["detail"][:5]) == (422, "ids.0")
    assert "hunter2" not in wrong.text


@pytest.mark.parametrize(
    ("peer", "headers", "status"),
    [
        ("127.0.0.1", {"host": "localhost:8000"}, 200),
        ("::1", {"host": "[::1]:8000"}, 200),
        ("::ffff:127.0.0.1", {"host": "127.0.0.1"}, 200),
        ("192.0.2.7", {"host": "localhost"}, 401),
        ("127.0.0.1", {"host": "jobs.example"}, 401),
        ("127.0.0.1", {"host": "localhost.example"}, 401),
        ("127.0.0.1", {"host": "localhost", "x-forwarded-for": "127.0.0.1"}, 401),
        ("127.0.0.1", {"host": "localhost", "forwarded": "for=192.0.2.7"}, 401),
        ("127.0.0.1", {"host": "localhost", "x-real-ip": "192.0.2.7"}, 401),
    ],
    ids=str,
)
def test_local_access_is_for_direct_requests_from_this_machine(
    database, create, peer, headers, status
):
    client = TestClient(create("local"), client=(peer, 50000))
    assert client.get(INSIDE, headers=headers).status_code == status
