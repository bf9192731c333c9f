import pytest

from tests.dashboard.auth.provider import OTHER_KEY, callback_for, sign_on
from tests.dashboard.support import INSIDE, bearer

pytestmark = pytest.mark.slow


def test_sign_on_begun_on_one_replica_ends_on_another(replica):
    first, second = replica(), replica()
    assert first.app.token is None and "single sign-on" in first.get("/").text
    callback = callback_for(first)
    second.cookies = first.cookies
    reply = second.get(callback, follow_redirects=False)
    assert (reply.status_code, reply.headers["location"]) == (303, "/queues")
    assert "dana@example.com" in second.get("/queues").text


@pytest.mark.parametrize(
    ("email", "status"),
    [
        ("anyone@ops.example", 200),
        ("intern@ops.example", 403),
        ("anyone@staff.example", 403),
        ("lee@example.com", 401),
        ("anyone@notops.example", 401),
        ("a@b@ops.example", 401),
        ("\N{KELVIN SIGN}im@example.com", 401),
    ],
)
def test_the_allow_lists_decide_the_role_and_nobody_else_gets_in(replica, provider, email, status):
    provider.claims["email"] = email
    client = replica()
    sign_on(client)
    assert client.post("/api/jobs/delete", json={"ids": [1]}).status_code == status


@pytest.mark.parametrize(
    ("claims", "status"),
    [
        ({"email_verified": False}, 403),
        ({"email_verified": "false"}, 403),
        ({"email_verified": None}, 403),
        ({"aud": "another client"}, 502),
        ({"iss": "https://other.example"}, 502),
        ({"nonce": "another"}, 502),
        ({"exp": 1}, 502),
    ],
    ids=str,
)
def test_an_invalid_identity_is_refused(replica, provider, claims, status):
    provider.claims |= claims
    client = replica()
    assert (sign_on(client).status_code, client.get(INSIDE).status_code) == (status, 401)


def test_an_identity_signed_with_another_key_is_refused(replica, provider):
    provider.key = OTHER_KEY
    assert sign_on(replica()).status_code == 502


@pytest.mark.parametrize(("subject", "status"), [("7", 303), ("8", 502)])
def test_an_address_missing_from_the_token_is_asked_for(replica, provider, subject, status):
    provider.userinfo, provider.claims = provider.claims | {"sub": subject}, {}
    assert sign_on(replica()).status_code == status


@pytest.mark.parametrize(
    ("claims", "status"),
    [
        ({"roles": ["Other", "Stoker.Operator"]}, 200),
        ({"roles": "stoker.operator", "groups": ["support"]}, 200),
        ({"groups": ["Support"], "email": "dana@example.com"}, 403),
        ({"groups": ["support"], "email": "lee@ops.example", "email_verified": True}, 403),
        (
            {"roles": ["Stoker.Operator"], "email": "intern@ops.example", "email_verified": True},
            403,
        ),
        ({"groups": ["Stoker.Operator"], "roles": [None, 7, ""]}, 401),
        ({"groups": ["A@B C"]}, 403),
        ({"email": "group:a@b c", "email_verified": True}, 401),
        ({"email": "x role:stoker.operator x@y", "email_verified": True}, 401),
        ({"email": "dana@example.com", "preferred_username": "dana@example.com"}, 401),
    ],
    ids=str,
)
def test_roles_and_groups_let_in_without_a_verified_address(replica, provider, claims, status):
    provider.claims = claims
    client = replica()
    sign_on(client)
    assert client.post("/api/jobs/delete", json={"ids": [1]}).status_code == status


def test_an_unverified_name_is_audited_with_its_id_until_its_role_is_unlisted(replica, provider):
    provider.claims = {
        "preferred_username": "kim@example.com",
        "oid": "4f1c",
        "roles": ["Stoker.Operator"],
    }
    before, after = replica(), replica(oidc_operators="kim@example.com")
    sign_on(before)
    before.post("/api/queues/default/pause")
    assert before.get("/api/audit").json()["items"][0]["actor"] == "kim@example.com (4f1c)"
    after.cookies = before.cookies
    assert after.get(INSIDE).status_code == 401


@pytest.mark.parametrize(
    ("offered", "scope"),
    [([], "openid email profile"), (["groups"], "openid email profile groups")],
)
def test_groups_are_asked_for_as_the_provider_offers_them(replica, provider, offered, scope):
    provider.scopes += offered
    provider.claims, provider.userinfo["groups"] = {}, ["support"]
    client = replica()
    callback = callback_for(client)
    assert provider.codes["code"]["scope"] == scope
    assert client.get(callback, follow_redirects=False).status_code == 303


def test_an_address_is_not_verified_by_a_claim_about_another(replica, provider):
    provider.claims = {"email": "dana@example.com"}
    provider.userinfo |= {"email": "lee@example.com", "email_verified": True}
    reply = sign_on(replica())
    assert (reply.status_code, "lee@example.com is not among" in reply.text) == (403, True)


def test_the_providers_reason_for_a_refusal_is_logged(replica, caplog):
    client = replica()
    refusal = callback_for(client).replace("code=code", "error=invalid_scope")
    assert (client.get(refusal).status_code, "invalid_scope" in caplog.text) == (401, True)


def test_a_callback_from_another_browser_signs_nobody_in(replica):
    ours, theirs = replica(), replica()
    callback_for(ours)
    assert ours.get(callback_for(theirs)).status_code == 401


def test_removal_from_the_allow_list_ends_the_session(replica):
    before, after = replica(), replica(oidc_operators="kim@example.com")
    sign_on(before)
    after.cookies = before.cookies
    assert (before.get(INSIDE).status_code, after.get(INSIDE).status_code) == (200, 401)


def test_sign_in_links_stop_working(replica, launch):
    assert replica().get(INSIDE, headers=bearer(launch().app.token)).status_code == 401


def test_a_provider_that_fails_gives_a_page_and_a_log_line(replica, provider, caplog):
    reply = replica(oidc_issuer=f"{provider.url}/wrong").get("/login/oidc")
    assert (reply.status_code, "Single sign-on failed" in reply.text) == (502, True)
    assert "404" in caplog.text
