from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from stoker.admin.auth.accounts import Accounts
from stoker.errors import ArgumentError, ConfigurationError, NotFound, StorageError
from stoker.storage.database import Database
from stoker.storage.queue import audit
from stoker.storage.schema.parts import metadata
from stoker.values.actions import Actor
from tests.dashboard.support import INSIDE, PASSWORD, age, bearer, on_both_databases, sign_in
from tests.support.machine import until


def status(client, **options):
    return client.get(INSIDE, **options).status_code


def follow_link(client, token):
    return client.get(f"/login?token={token}", follow_redirects=False)


@pytest.fixture
def dana(accounts):
    accounts.add_user("dana", "operator", PASSWORD)


def test_the_printed_link_signs_in_and_leaves_the_address_bar(database, launch):
    client = launch()
    assert "Open the sign-in link" in client.get("/").text
    assert follow_link(client, "made-up").status_code == 401
    reply = follow_link(client, client.app.token)
    assert (reply.status_code, reply.headers["location"]) == (303, "/")
    cookie = reply.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "Secure" not in cookie
    assert client.app.token not in cookie
    assert status(client) == 200


@on_both_databases
def test_a_link_works_for_scripts_and_on_every_replica_while_its_dashboard_runs(
    database, launch, create
):
    other = launch()
    with TestClient(create()) as first:
        token = bearer(first.app.token)
        assert (status(first, headers=token), status(other, headers=token)) == (200, 200)
    assert until(lambda: status(other, headers=token) == 401)


def test_links_and_their_sessions_end_with_the_first_user(accounts, launch):
    client = launch()
    token = client.app.token
    follow_link(client, token)
    accounts.add_user("dana", "viewer", PASSWORD)
    assert (status(client), status(client, headers=bearer(token))) == (401, 401)
    assert follow_link(client, token).status_code == 401
    assert 'type="password"' in client.get("/").text
    later = launch()
    assert later.app.token is None
    accounts.remove_user("dana")
    assert "Restart the dashboard" in later.get("/").text


def test_the_dashboard_waits_for_a_missing_database_and_never_creates_it(
    launch, database_url, tmp_path
):
    client = launch()
    assert database_url in client.app.printed
    waiting = follow_link(client, client.app.token)
    assert (waiting.status_code, database_url in waiting.text) == (503, True)
    for stranger in (client.get("/"), follow_link(client, "made-up"), sign_in(client)):
        assert stranger.status_code in (401, 503) and "jobs.db" not in stranger.text
    assert list(tmp_path.iterdir()) == []
    Database(database_url, migrate=True).prepare()
    assert follow_link(client, client.app.token).status_code == 303


@on_both_databases
def test_a_password_session_works_on_every_replica_until_sign_out(dana, launch):
    first, second = launch(), launch()
    assert sign_in(first, password="wrong guess").status_code == 401
    assert sign_in(first, " Dana ").status_code == 303
    second.cookies = dict(first.cookies)
    assert status(second) == 200
    first.post("/logout")
    assert (status(first), status(second)) == (401, 401)


@pytest.mark.parametrize("outcome", ["expiry", "new password", "removal", "removal and return"])
def test_a_session_ends_on(outcome, dana, accounts, database, launch):
    client = launch(session_lifetime="1h")
    sign_in(client)
    age(database, 3500)
    assert status(client) == 200
    if outcome == "expiry":
        age(database, 101)
    elif outcome == "new password":
        accounts.set_password("dana", PASSWORD)
    else:
        accounts.remove_user("dana")
    if outcome == "removal and return":
        accounts.add_user("dana", "operator", PASSWORD)
    assert status(client) == 401


def test_a_change_of_role_applies_to_open_sessions(dana, accounts, launch):
    client = launch()
    sign_in(client)
    accounts.set_role("dana", " Viewer")
    assert client.post("/api/jobs/delete", json={"ids": [1]}).status_code == 403
    assert client.post("/logout", follow_redirects=False).status_code == 303


def test_signing_in_returns_to_the_page_but_never_leaves_the_site(dana, launch):
    client = launch()
    assert 'name="next" value="/jobs/failed?q=a+b"' in client.get("/jobs/failed?q=a%20b").text
    assert sign_in(client, next="/jobs/failed?q=a+b").headers["location"] == "/jobs/failed?q=a+b"
    for elsewhere in ("//other.example", "/\\other.example", "https://other.example", "/\t/x"):
        assert sign_in(client, next=elsewhere).headers["location"] == "/"


def test_another_site_cannot_sign_anyone_in_or_out(dana, launch):
    client = launch()
    client.headers["sec-fetch-site"] = "cross-site"
    assert (sign_in(client).status_code, client.post("/logout").status_code) == (403, 403)


@on_both_databases
def test_guesses_are_throttled_across_replicas_even_when_sent_at_once(dana, database, launch):
    replicas = [launch(), launch()]
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda n: sign_in(replicas[n % 2], password=f"{n}"), range(12)))
    assert sorted(reply.status_code for reply in replies) == [401] * 5 + [429] * 7
    blocked = sign_in(replicas[0], "DANA")
    assert blocked.status_code == 429 and 0 < int(blocked.headers["retry-after"]) <= 300
    age(database, 300)
    assert sign_in(replicas[0]).status_code == 303


def guess(client, times):
    return [sign_in(client, password="wrong guess").status_code for _ in range(times)]


def test_another_clients_guesses_do_not_lock_a_user_out_of_their_own_browser(
    dana, accounts, launch
):
    own = launch()
    sign_in(own)
    own.post("/logout")
    accounts.add_user("erik", "viewer", "another password")
    stranger = TestClient(own.app)
    sign_in(stranger, "erik", "another password")
    assert guess(stranger, 6) == [401] * 5 + [429]
    assert status(own) == 401
    assert sign_in(own).status_code == 303
    assert guess(own, 6) == [401] * 5 + [429]


@pytest.mark.parametrize("peer", ["127.0.0.{n}", "10.0.0.2", "2001:db8::{n}", "192.0.2.{n}"])
def test_no_address_or_header_earns_a_guess_until_a_new_password(dana, accounts, launch, peer):
    app, statuses = ProxyHeadersMiddleware(launch().app, "*"), []
    for n in range(1, 9):
        named = f"198.51.100.{n}"
        headers = {"x-forwarded-for": named, "x-real-ip": named, "forwarded": f"for={named}"}
        client = TestClient(app, client=(peer.format(n=n), 1), headers=headers)
        statuses += guess(client, 1)
    assert statuses == [401] * 5 + [429] * 3
    accounts.set_password("dana", PASSWORD)
    assert sign_in(client).status_code == 303


def test_a_sign_out_during_an_outage_ends_the_session_on_every_replica(dana, launch, monkeypatch):
    browser, replica = launch(), launch()
    sign_in(browser)
    copied = dict(browser.cookies)
    with monkeypatch.context() as outage:
        outage.setattr(browser.app.state.database, "write", Mock(side_effect=StorageError("Down")))
        assert "Signed out" in browser.post("/logout").text
        browser.cookies = replica.cookies = copied
        assert (status(browser), status(replica)) == (401, 200)
    until(lambda: status(replica) == 401)


def test_an_unknown_name_is_answered_like_a_known_one(dana, launch):
    client = launch()
    for _ in range(6):
        known, unknown = (sign_in(client, name, "wrong guess") for name in ("dana", "nobody"))
        assert known.status_code == unknown.status_code
    assert unknown.status_code == 429
    assert "&lt;b&gt;" in sign_in(client, '"><b>').text


@pytest.mark.parametrize(
    "headers", [{"x-forwarded-proto": "https"}, {"forwarded": "for=a;proto=https"}], ids=str
)
def test_cookies_are_secure_behind_https(dana, launch, headers):
    client = launch()
    client.headers.update(headers)
    assert "; Secure" in sign_in(client).headers["set-cookie"]


def test_dashboards_on_two_databases_keep_their_sessions_apart(database, launch, tmp_path):
    url = f"sqlite:///{tmp_path}/other.db"
    Database(url, migrate=True).prepare()
    first, second = launch(), launch(url=url)
    follow_link(first, first.app.token)
    second.cookies = first.cookies
    assert status(second) == 401
    follow_link(second, second.app.token)
    first.cookies = second.cookies
    assert (status(first), status(second)) == (200, 200)


def test_the_first_user_comes_from_the_settings_and_is_never_reset(accounts, launch):
    first = {"first_user": "Dana", "first_password": PASSWORD}
    client = launch(**first)
    assert client.app.token is None and sign_in(client).status_code == 303
    accounts.set_password("dana", "a newer password")
    assert sign_in(launch(**first)).status_code == 401
    assert [(user.name, user.role) for user in accounts.users()] == [("dana", "operator")]
    accounts.remove_user("dana")
    assert sign_in(client).status_code == 401


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"first_user": "dana"}, "first_password is not set"),
        ({"first_user": "dana", "first_password": "short"}, "STOKER_FIRST_PASSWORD.* 8 to"),
        ({"oidc_issuer": "https://id.example"}, "oidc_client_id is not set"),
        ({"oidc_viewers": "dana"}, "not an email address"),
        ({"oidc_viewers": "dana@example.com"}, "needs both oidc_issuer"),
        ({"root_path": "https://example.com/jobs"}, "must be a path"),
        ({"dashboard_url": "example.com"}, "starts with http"),
    ],
    ids=str,
)
def test_incomplete_sign_in_settings_are_refused_at_start(create, settings, message):
    with pytest.raises(ConfigurationError, match=message):
        create(**settings)


@on_both_databases
def test_a_token_acts_in_its_own_name_and_role_until_revoked(accounts, database, launch):
    client = launch()
    reader = bearer(accounts.create_token("Reader", "viewer"))
    deploy = bearer(accounts.create_token("deploy", "operator"))
    pause = "/api/queues/default/pause"
    assert (status(client, headers=reader), client.post(pause, headers=reader).status_code) == (
        200,
        403,
    )
    assert client.post(pause, headers=deploy).status_code == 200
    with database.read() as tx:
        assert [(entry.actor, entry.via) for entry in audit.latest(tx, 1)] == [
            ("deploy (token)", "api")
        ]
    accounts.revoke_token("reader")
    assert status(client, headers=reader) == 401


def test_the_database_holds_no_password_token_or_cookie(database, launch):
    accounts = Accounts(database, Actor("root", "cli"))
    client = launch()
    link, token = client.app.token, accounts.create_token("deploy", "operator")
    accounts.add_user("dana", "operator", PASSWORD)
    sign_in(client, name=PASSWORD)
    sign_in(client)
    with database.read() as tx:
        stored = repr([tx.execute(select(table)).all() for table in metadata.tables.values()])
    assert "$argon2id$" in stored
    session, mark = client.cookies.values()
    assert not [secret for secret in (PASSWORD, token, link, session, mark) if secret in stored]


@on_both_databases
def test_changes_to_accounts_are_audited_and_mistakes_are_not(dana, accounts, database):
    accounts.create_token("deploy", "viewer")
    for mistake, error in (
        (lambda: accounts.add_user("DANA", "viewer", PASSWORD), ArgumentError),
        (lambda: accounts.add_user("lee", "admin", PASSWORD), ArgumentError),
        (lambda: accounts.create_token("deploy", "viewer"), ArgumentError),
        (lambda: accounts.set_password("lee", PASSWORD), NotFound),
        (lambda: accounts.revoke_token("other"), NotFound),
    ):
        with pytest.raises(error):
            mistake()
    accounts.revoke_token("deploy")
    accounts.remove_user("dana")
    with database.read() as tx:
        assert [(entry.action, entry.target) for entry in audit.latest(tx, 9)] == [
            ("remove user", "dana"),
            ("revoke token", "deploy"),
            ("create token", "deploy (viewer)"),
            ("add user", "dana (operator)"),
        ]


def test_a_refused_password_is_logged_without_what_was_typed(dana, launch, caplog):
    client = launch()
    sign_in(client, password="wrong guess")
    sign_in(client, name=PASSWORD)
    assert "the password of 'dana' is wrong" in caplog.text and "no user has that" in caplog.text
    assert "wrong guess" not in caplog.text and PASSWORD not in caplog.text


def test_only_an_operators_visit_changes_the_base_of_links_in_alerts(accounts, launch):
    client = launch()
    forged = {"accept": "text/html", "host": "other.example", "x-forwarded-host": "other.example"}
    for signed_in in ({}, bearer(accounts.create_token("reader", "viewer"))):
        for path in ("/", "/login"):
            client.get(path, headers=forged | signed_in)
    assert client.app.state.background.shared_settings.seen_address == "http://testserver"
