"""Each paging service's real Apprise plugin, with every request sent to a listener on loopback."""

from urllib.parse import urlsplit

import pytest
import requests

from stoker.admin.alerts import incidents
from stoker.error_info import ErrorInfo
from tests.admin.alerts.world import settle

KEY = "0a1b2c3d-0a1b-4c3d-8e5f-0a1b2c3d4e5f"
#: A URL, the field with the incident's id, and the field and value that resolve it.
SERVICES = [
    ("amonit://abc123@acme", "alias", "action", "resolve"),
    (f"firehydrant://{KEY}", "idempotency_key", "status", "CLOSED"),
    (f"goalert://goalert.invalid/{KEY}", "dedup", "action", "close"),
    (f"ilert://{KEY}", "alertKey", "eventType", "RESOLVE"),
    (f"incidentio://01ABCDEF/{KEY}", "deduplication_key", "status", "resolved"),
    (f"opsimate://{KEY}@opsimate.invalid", "id", "status", "resolved"),
    ("pagerduty://routing-key@api-key", "dedup_key", "event_action", "resolve"),
    ("pagertree://int_abcdefghijk", "id", "event_type", "resolve"),
    ("signl4://abcd1234", "X-S4-ExternalID", "X-S4-Status", "resolved"),
    ("splunk://route@abc123", "entity_id", "message_type", "RECOVERY"),
    ("victorops://route@abc123/fixed?action=warning", "entity_id", "message_type", "RECOVERY"),
    (
        "https://alert.victorops.com/integrations/generic/20131114/alert/abc123/route",
        *("entity_id", "message_type", "RECOVERY"),
    ),
    ("squadcast://abcdef0123456789", "event_id", "status", "resolve"),
    ("teampager://0123456789/tpwh_abc123", "dedupKey", "status", "resolved"),
]


@pytest.fixture(autouse=True)
def only_loopback(hook, monkeypatch):
    send = requests.Session.request

    def redirected(session, method, url, **options):
        parts = urlsplit(url)
        return send(session, method, f"http://{hook.address}/{parts.netloc}{parts.path}", **options)

    monkeypatch.setattr(requests.Session, "request", redirected)


def open_four_and_clear_the_first(world, url):
    ids = [world.fail(error=ErrorInfo(f"Error{number}", ""))[0] for number in range(4)]
    settle(world.watcher(url))
    world.app.admin.delete(ids[:1])
    # Another process sends the clearing, and remembers nothing of the opening.
    settle(world.watcher(url))
    assert [(each.waiting, each.error) for each in world.alerts().channels] == [(0, None)]


@pytest.mark.parametrize(("url", "id_field", "field", "resolved"), SERVICES)
def test_each_alert_is_an_incident_that_its_clearing_resolves(
    world, hook, url, id_field, field, resolved
):
    if (scheme := url.partition(":")[0]) in ("amonit", "teampager"):
        pytest.importorskip(f"apprise.plugins.{scheme}", reason="It came with Apprise 2.5.")
    open_four_and_clear_the_first(world, url)
    keys = [message[id_field] for message in hook.messages]
    assert [message.get(field) == resolved for message in hook.messages] == [False] * 4 + [True]
    assert (len(set(keys)), keys[4]) == (4, keys[0])


@pytest.mark.parametrize(
    ("url", "address"),
    [
        (f"opsgenie://{KEY}/@ann/@bob?region=eu", "/api.eu.opsgenie.com/v2/alerts"),
        (f"jira://{KEY}/@ann/@bob", "/api.atlassian.com/jsm/ops/integration/v2/alerts"),
    ],
)
def test_opsgenie_and_jira_alerts_reach_all_responders_and_are_closed(world, hook, url, address):
    open_four_and_clear_the_first(world, url)
    *opened, closing = hook.messages
    assert len({message["alias"] for message in opened}) == 4
    assert [len(message["responders"]) for message in opened] == [2] * 4
    closed = f"{address}/{opened[0]['alias']}/close?identifierType=alias"
    assert hook.paths == [address] * 4 + [closed]
    assert "Error0" in closing["note"]


@pytest.mark.parametrize(
    "url",
    ["betterstack://abcdef0123456789", f"spike://{'a' * 32}", f"xmatters://acme/{KEY}?apikey=k"],
)
def test_a_clearing_does_not_open_a_new_incident_where_none_can_be_resolved(world, hook, url):
    open_four_and_clear_the_first(world, url)
    assert len(hook.messages) == 1 and "Cleared" not in repr(hook.messages)


@pytest.mark.parametrize(("is_replaced", "last"), [(True, ["resolve"]), (False, [])])
def test_the_incident_of_a_server_that_stays_dead_is_not_resolved(world, hook, is_replaced, last):
    watcher = world.watcher("pagerduty://routing-key@api-key")
    world.silence(world.server)
    settle(watcher)
    world.give_up_on(world.server)
    if is_replaced:
        world.start_server("web-2")
    settle(watcher)
    assert [message["event_action"] for message in hook.messages] == ["trigger", *last]
    assert (world.open_kinds(), world.alerts().channels[0].waiting) == ([], 0)


def test_every_listed_service_is_tested():
    tested = {url.partition(":")[0] for url, *_ in SERVICES} | {"opsgenie", "jira"}
    assert incidents._ID_ATTRIBUTES.keys() <= tested
