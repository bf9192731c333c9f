import logging
import re
from concurrent.futures import ThreadPoolExecutor
from email import message_from_bytes, policy
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from click.testing import CliRunner
from sqlalchemy import select

from stoker.admin.alerts import delivery
from stoker.cli import main
from stoker.error_info import ErrorInfo
from stoker.errors import ConfigurationError
from stoker.settings import Settings
from stoker.storage import alert_channels
from stoker.storage.schema.admin import alert_channels as channel_table
from stoker.storage.schema.admin import alert_events
from stoker.storage.schema.parts import metadata
from tests.admin.alerts.world import TIMEOUT, on_both_databases, settle
from tests.support.machine import free_port, until

MARKUP = "<b>x</b> @everyone <@123> <!channel> **loud** _soft_ [a](http://a.example)\n# Head"


@on_both_databases
def test_each_message_is_sent_once_however_many_watch(world, hook):
    watchers = [world.watcher(hook.url) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        ids = world.fail()
        list(pool.map(settle, watchers))
        world.app.admin.delete(ids)
        list(pool.map(settle, watchers))
    settle(*watchers)
    assert hook.titles == ["Jobs failed (charge)", "Cleared: Jobs failed (charge)"]


def test_a_process_without_urls_leaves_messages_for_one_that_has_them(world, hook):
    sending, silent = world.watcher(hook.url), world.watcher(dashboard_url="https://ops.example")
    ids = world.fail()
    settle(silent)
    world.app.admin.delete(ids)
    settle(silent)
    assert hook.messages == []
    settle(sending)
    assert hook.titles == ["Jobs failed (charge)", "Cleared: Jobs failed (charge)"]
    assert "https://ops.example/jobs/failed" in hook.messages[0]["message"]


def test_a_new_url_is_sent_open_alerts_but_not_past_ones(world, hook):
    earlier = world.watcher()
    ids = world.fail()
    world.fail(error=TIMEOUT)
    settle(earlier)
    world.app.admin.delete(ids)
    settle(earlier)
    settle(world.watcher(hook.url))
    assert ["TimeoutError" in message["message"] for message in hook.messages] == [True]
    assert [channel.waiting for channel in world.alerts().channels] == [0]


@on_both_databases
def test_a_failed_delivery_is_retried_in_order_and_repeats_nothing_elsewhere(world, listen, caplog):
    caplog.set_level(logging.DEBUG)
    broken, healthy = listen(), listen()
    broken.status = 500
    watcher = world.watcher(broken.url, healthy.url)
    ids = world.fail()
    settle(watcher)
    world.app.admin.delete(ids)
    settle(watcher)
    (failing,) = [channel for channel in world.alerts().channels if channel.error]
    assert (failing.waiting, "500" in failing.error) == (2, True)
    broken.status = 200
    until(lambda: settle(watcher) or len(broken.messages) == 2)
    assert (
        broken.titles == healthy.titles == ["Jobs failed (charge)", "Cleared: Jobs failed (charge)"]
    )
    assert "will be tried again" in caplog.text
    with world.database.read() as tx:
        stored = [tx.execute(select(table)).all() for table in metadata.tables.values()]
    assert "hook-secret" not in repr([stored, caplog.text, failing])


def test_a_stalled_service_holds_up_neither_the_watcher_nor_other_channels(world, listen):
    stalled, healthy = listen(), listen()
    stalled.answering.clear()
    watcher = world.watcher(f"{stalled.url}?rto=30", healthy.url)
    world.fail()
    until(lambda: watcher.run_round() or healthy.messages)
    assert stalled.messages == []
    stalled.answering.set()
    settle(watcher)
    assert len(stalled.messages) == 1


def test_another_process_takes_over_from_one_that_died_while_sending(world, hook):
    watcher = world.watcher(hook.url)
    with world.database.write() as tx:
        assert alert_channels.claim(tx, alert_channels.every(tx)[0], 60)
    world.fail()
    settle(watcher)
    assert hook.messages == []
    world.age(channel_table, None, 60, "next_at")
    settle(watcher)
    assert len(hook.messages) == 1


@on_both_databases
def test_a_url_that_no_process_has_any_more_is_forgotten(world, hook):
    world.watcher(hook.url)
    world.fail()
    settle(world.watcher())
    assert len(world.alerts().channels) == 1
    world.age(alert_events, None, 2 * 86400, "at")
    world.age(channel_table, None, 2 * 86400, "created_at")
    world.watcher()
    assert world.alerts().channels == []


@pytest.mark.parametrize("form", ["", "&format=html"])
def test_email_shows_markup_as_text(world, form):
    mails = []

    async def receive(_server, _session, envelope):
        mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    smtp = Controller(SimpleNamespace(handle_DATA=receive), "127.0.0.1", free_port())
    smtp.start()
    try:
        url = f"mailto://127.0.0.1:{smtp.port}?from=stoker@example.com&to=ops@example.com{form}"
        watcher = world.watcher(url, environment="production")
        world.fail(error=ErrorInfo("Declined", MARKUP))
        settle(watcher)
    finally:
        smtp.stop()
    (mail,) = mails
    assert mail["subject"] == "Stoker production: Jobs failed (charge)"
    body = mail.get_body()
    assert body.get_content_subtype() == ("html" if form else "plain")
    assert ("&lt;b&gt;x" if form else "<b>x</b> @everyone") in body.get_content()


@pytest.mark.parametrize("service", ["discord", "slack"])
def test_chat_services_get_no_markup_or_mention(world, hook, monkeypatch, service):
    place, url = {
        "discord": ("discord.NotifyDiscord.notify_url", f"discord://{'1' * 18}/{'a' * 64}"),
        "slack": ("slack.NotifySlack.webhook_url", "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazk"),
    }[service]
    monkeypatch.setattr(f"apprise.plugins.{place}", f"http://{hook.address}")
    # Apprise takes any other answer from Slack for a failure, and the alert would be sent again.
    hook.answer = b"ok"
    watcher = world.watcher(url, environment="@here")
    world.fail(error=ErrorInfo("Declined", MARKUP))
    settle(watcher)
    (message,) = hook.messages
    text = message.get("content") or "{title}\n{text}".format(**message["attachments"][0])
    assert "everyone" in text and "loud" in text
    assert not re.search(r"@\w|<[\w@!/]|\*|_soft|\]\(|\n#", text)


def test_the_monitor_is_pinged_on_time_and_only_while_all_is_well(world, hook, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(delivery, "time", clock)
    watcher = world.watcher(alert_ping_url=f"http://{hook.address}/ping")
    until(lambda: hook.pings == ["/ping"])
    settle(watcher)
    ids = world.fail()
    clock.monotonic = lambda: 30
    settle(watcher)
    assert len(hook.pings) == 1
    world.app.admin.delete(ids)
    settle(watcher)
    assert len(hook.pings) == 2


def test_the_command_sends_a_test_and_fails_if_a_url_does(world, hook, database_url):
    def stoker(*arguments, urls=""):
        command = ["alerts", *arguments, "--database", database_url]
        return CliRunner().invoke(main, command, env={"STOKER_ALERT_URLS": urls})

    assert "nowhere to send" in stoker("test").output
    result = stoker("test", urls=f"{hook.url}, nosuchservice://hidden-token")
    assert (result.exit_code, hook.titles) == (1, ["Test alert"])
    assert "Sent to json webhook" in result.output and "cannot read this URL" in result.output
    assert "hidden" not in result.output
    world.fail()
    settle(world.watcher())
    assert "1 job of charge failed for good" in stoker().output


def test_alert_urls_keep_their_commas_and_stay_out_of_reprs_and_errors():
    settings = Settings.load(alert_urls="mailto://u:hush@h?to=a@h,b@h, json://h/x")
    assert settings.alert_urls == ("mailto://u:hush@h?to=a@h,b@h", "json://h/x")
    with pytest.raises(ConfigurationError, match="URL number 2") as refusal:
        Settings.load(alert_urls=["json://h", "hush"])
    assert "hush" not in repr(settings) + str(refusal.value)
