"""Which claims prove a domain, a role or a group."""

import pytest

from stoker.admin.auth import providers
from stoker.admin.auth.oidc import AllowList
from stoker.settings import Settings
from tests.dashboard.auth.provider import sign_on

pytestmark = pytest.mark.slow

GOOGLE = "https://accounts.google.com"


def status_of_an_action(client):
    sign_on(client)
    return client.post("/api/jobs/delete", json={"ids": [1]}).status_code


@pytest.fixture
def google(provider, monkeypatch):
    """The provider, taken for one at which anyone can have an account."""
    monkeypatch.setattr(providers, "is_public", lambda issuer: issuer == provider.url)
    provider.claims["email"] = "lee@ops.example"
    return provider


@pytest.mark.parametrize(
    ("claims", "status"),
    [
        ({"hd": "Ops.example"}, 200),
        ({}, 401),
        ({"hd": "other.example"}, 401),
        ({"hd": "ops.example", "email_verified": False}, 401),
        ({"email": "dana@example.com"}, 200),
    ],
    ids=str,
)
def test_a_domain_admits_only_the_google_accounts_that_it_manages(replica, google, claims, status):
    google.claims |= claims
    assert status_of_an_action(replica()) == status


@pytest.mark.parametrize(
    ("claims", "is_personal"),
    [
        ({"iss": GOOGLE}, True),
        ({"iss": "accounts.google.com"}, True),
        ({"iss": "https://gitlab.com"}, True),
        ({"iss": "https://gitlab.company.example"}, False),
        ({"iss": "https://slack.com"}, False),
        ({"sub": "google-oauth2|7"}, True),
        ({"sub": "google-apps|7"}, False),
        ({"identities": [{"providerType": "Google"}]}, True),
        ({"identities": [{"providerType": "SAML"}]}, False),
        ({"firebase": {"sign_in_provider": "google.com"}}, True),
        ({"identity_provider": "github"}, True),
        ({"idp": "00o1okta"}, False),
    ],
    ids=str,
)
def test_accounts_that_anyone_can_open_are_recognised(claims, is_personal):
    assert providers.may_be_personal(claims) == is_personal


def test_a_personal_account_is_told_why_and_can_try_again(replica, google, caplog):
    page = sign_on(replica()).text
    assert "Sign in with your work account" in page and "next=%2Fqueues" in page
    assert "'lee@ops.example'" in caplog.text and "hd claim" in caplog.text


def test_an_older_session_whose_domain_was_never_proved_ends():
    client = {"oidc_client_id": "stoker", "oidc_client_secret": "hush"}
    allowed = AllowList(Settings.load(oidc_issuer=GOOGLE, oidc_viewers="@a.example", **client))
    claims = {"iss": GOOGLE, "email": "lee@a.example", "email_verified": True, "hd": "a.example"}
    assert allowed.role(allowed.identify([claims]).entries) == "viewer"
    assert allowed.role(["lee@a.example", "@a.example"]) is None


@pytest.mark.parametrize("source", ["claims", "userinfo"])
@pytest.mark.parametrize(
    ("claim", "sent"),
    [
        ("https://shop.example/roles", {"https://shop.example/roles": ["Stoker.Operator"]}),
        ("realm_access.roles", {"realm_access": {"roles": ["Stoker.Operator"]}}),
        (
            "realm_access.roles, resource_access.jobs.example.roles",
            {"resource_access": {"jobs.example": {"roles": ["Stoker.Operator"]}}},
        ),
        ("urn:zitadel:roles", {"urn:zitadel:roles": {"Stoker.Operator": {"1": "shop"}}}),
    ],
    ids=["Auth0", "Keycloak", "Keycloak client", "Zitadel"],
)
def test_the_claim_for_roles_can_be_named(replica, provider, claim, sent, source):
    provider.claims = {"roles": ["other"], "resource_access": {"account": {"roles": ["other"]}}}
    getattr(provider, source).update(sent)
    assert status_of_an_action(replica(oidc_roles_claim=claim)) == 200


def test_only_the_named_claim_counts(replica, provider):
    provider.claims = {"cognito:groups": ["support"], "roles": ["Stoker.Operator"]}
    client = replica(oidc_groups_claim="cognito:groups", oidc_roles_claim="cognito:roles")
    assert status_of_an_action(client) == 403


def test_the_log_says_what_a_refused_person_has_and_holds_no_token(replica, provider, caplog):
    provider.claims = {"groups": ["Sales"], "realm_access": {"roles": ["x"]}, "note": "private"}
    assert "Sales" not in sign_on(replica()).text
    (line,) = [record.getMessage() for record in caplog.records if "Refused" in record.message]
    assert "did not verify an email address" in line and "Their groups are ['sales']" in line
    assert "no role in the claim roles" in line and "'realm_access.roles'" in line
    assert not [secret for secret in ("eyJ", "hush", "private") if secret in line]
