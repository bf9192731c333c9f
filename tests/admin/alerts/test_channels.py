import random
import string

import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient

from stoker.admin import Admin
from stoker.admin.alerts import Alerts
from stoker.admin.alerts.names import channel_name
from stoker.cli import main
from stoker.dashboard import User, create_dashboard
from stoker.errors import ArgumentError, ConfigurationError, NotFound
from stoker.storage.schema.admin import alert_channels, alert_events
from tests.admin.alerts.world import on_both_databases, settle


def alerts_with(world, *urls):
    return Alerts(Admin(world.database, world.app.settings.changed(alert_urls=urls)))


def statuses(world):
    return [channel.status for channel in world.alerts().channels]


def let_time_pass(world, seconds=600):
    world.age(alert_channels, None, seconds, "seen_at", "next_at")
    world.age(alert_events, None, seconds, "at")


@on_both_databases
def test_a_channel_shows_how_its_last_test_went(world, hook):
    world.watcher(hook.url)
    assert statuses(world) == ["untested"]
    for status, shown in ((200, "working"), (500, "failing"), (200, "working")):
        hook.status = status
        (result,) = alerts_with(world, hook.url).send_test()
        (channel,) = world.alerts().channels
        assert (channel.status, channel.error) == (shown, result.error)


def test_a_failed_test_does_not_hold_back_the_next_alert(world, hook):
    hook.status = 500
    alerts_with(world, hook.url).send_test()
    hook.status = 200
    world.fail()
    settle(world.watcher(hook.url))
    assert (hook.titles, statuses(world)) == (["Jobs failed (charge)"], ["working"])


@on_both_databases
def test_a_replaced_url_stops_showing_as_failing_and_can_be_removed(world, listen):
    old, new = listen(), listen()
    old.status = 500
    world.fail()
    settle(world.watcher(old.url))
    watcher = world.watcher(new.url)
    let_time_pass(world)
    settle(watcher)
    by_status = {channel.status: channel for channel in world.alerts().channels}
    assert by_status.keys() == {"unused", "working"}
    alerts = alerts_with(world, new.url)
    with pytest.raises(ArgumentError, match="still among"):
        alerts.remove_channel(by_status["working"].id)
    alerts.remove_channel(f" {by_status['unused'].name.upper()} ")
    with pytest.raises(NotFound):
        alerts.remove_channel(by_status["unused"].id)
    settle(watcher)
    assert statuses(world) == ["working"]
    (entry,) = world.app.admin.audit("action:remove").items
    assert entry.target == f"json webhook at {old.address}, with 1 update unsent"


def test_a_channel_of_the_previous_release_is_unused_once_its_messages_are_ignored(world, hook):
    world.watcher(hook.url)
    with world.database.write() as tx:
        tx.execute(alert_channels.update().values(seen_at=None))
    world.fail()
    settle(world.watcher())
    assert statuses(world) == ["waiting"]
    let_time_pass(world)
    assert statuses(world) == ["unused"]
    with pytest.raises(ConfigurationError, match="nowhere"):
        alerts_with(world).send_test()


def test_only_an_operator_removes_a_channel_by_page_api_or_command(world, hook, database_url):
    world.watcher(*(f"{hook.url}{number}" for number in range(3)))
    first, second, third = channels = world.alerts().channels
    assert [each.name for each in channels] == [
        f"json webhook at {hook.address} ({each.id})" for each in channels
    ]
    dashboard = create_dashboard(world.app, authorize=lambda r: User("dana", r.headers["role"]))
    with TestClient(dashboard) as client:
        for role, status in (("viewer", 403), ("operator", 200)):
            client.headers["role"] = role
            assert ("/remove" in client.get("/alerts").text) == (role == "operator")
            assert client.post(f"/alerts/channels/{first.id}/remove").status_code == status
            assert client.delete(f"/api/alerts/channels/{second.id}").status_code == status
    result = CliRunner().invoke(main, ["alerts", "remove", third.id, "--database", database_url])
    assert result.output == f"Removed json webhook at {hook.address}.\n"
    assert [entry.via for entry in world.app.admin.audit().items] == ["cli", "api", "page"]


NAMES = {
    "slack://{0}/{0}/{0}": "Slack",
    "slack://{0}/{0}/{0}/#ops/%23on-call": "Slack #ops #on-call",
    "discord://1234/{0}?label=Night+shift": "Night shift (Discord)",
    "pagerduty://{0}@{0}": "PagerDuty",
    "opsgenie://{0}": "Opsgenie",
    "ntfys://{0}": "ntfy",
    "mailtos://me:{0}@example.com?to=ops@example.com": "Email to ops@example.com",
    "mailto://me:{0}@example.com?to={0}@acme.slack.com": "Email to …@acme.slack.com",
    "mailto://me:{0}@example.com": "Email",
    "jsons://me:{0}@hooks.example.com:8443/{0}?key={0}": "json webhook at hooks.example.com:8443",
    "jsons://{0}.m.pipedream.net": "json webhook at ….m.pipedream.net",
    "jsons://{0}": "json webhook at …",
    "jsons://{0}:12/{0}@example.com/x": "json webhook",
    "jsons://example.com/x@{0}": "json webhook",
    "https://hooks.slack.com/services/{0}/{0}": "Webhook at hooks.slack.com",
}


@pytest.mark.parametrize(("url", "name"), NAMES.items())
def test_a_name_says_where_messages_go_and_shows_no_token(url, name):
    chance = random.Random(url)
    for _ in range(50):
        token = "".join(chance.choices(string.ascii_letters + string.digits, k=20))
        assert channel_name(url.format(token)) == name
