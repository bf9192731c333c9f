"""Delivering the messages that wait for this process's alert URLs, and removing delivered ones."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial

from stoker.admin.alerts.messages import next_to_send
from stoker.admin.alerts.sender import ChannelSender, DeliveryFailed, senders_for
from stoker.admin.shared_settings import dashboard_address, with_shared_settings
from stoker.errors import StorageError
from stoker.settings import DAY, Settings
from stoker.storage import alert_channels, alerts
from stoker.storage.alert_channels import Channel
from stoker.storage.database import Database
from stoker.storage.retries import log_recovered, note_failure

#: After this long, another process takes over from one that died. Apprise times out sooner.
_LEASE = 60.0
_LONGEST_DELAY = 60.0
#: A message that has failed for this long is dropped, so that later ones can be sent.
_GIVE_UP_AFTER = DAY
_MAX_EVENTS_PER_MESSAGE = 5_000
#: Pings go by the clock, since costly rounds are further apart and a monitor would raise an alarm.
_INTERVALS_PER_PING = 15

log = logging.getLogger("stoker.alerts")


class Delivery:
    """Each URL gets a thread while it has work, so that a slow one delays nothing else."""

    def __init__(
        self, database: Database, settings: Settings, interval: float, stopping: threading.Event
    ) -> None:
        self._database = database
        self._settings = settings
        self._interval = interval
        self._stopping = stopping
        self._senders = senders_for(settings)
        self._threads: dict[str, threading.Thread] = {}
        self._ping_at = 0.0
        self._ping_failed = False

    def dispatch(self, *, all_clear: bool) -> None:
        """Start sending the messages that wait. If all is well, ping the monitor now and then."""
        channels = self._register_channels()
        waiting = {channel.digest for channel in channels if channel.waiting}
        for sender in self._senders:
            if sender.digest in waiting:
                self._start_thread(sender.digest, partial(self._deliver_all, sender))
        is_well = all_clear and not any(each.is_failing and each.waiting for each in channels)
        if is_well and time.monotonic() >= self._ping_at and (url := self._settings.alert_ping_url):
            self._ping_at = time.monotonic() + _INTERVALS_PER_PING * self._interval
            self._start_thread("ping", partial(self._ping, url))

    def _register_channels(self) -> list[Channel]:
        """Return the channels of this process's URLs, after noting that they are in use."""
        if not self._senders:
            return []
        ours = {sender.digest: sender.name for sender in self._senders}
        with self._database.read() as tx:
            known = [channel for channel in alert_channels.every(tx) if channel.digest in ours]
        if len(known) == len(ours) and all(channel.was_just_seen for channel in known):
            return known
        with self._database.write() as tx:
            alert_channels.register(tx, ours)
            return [channel for channel in alert_channels.every(tx) if channel.digest in ours]

    def _start_thread(self, key: str, work: Callable[[], None]) -> None:
        if key not in self._threads or not self._threads[key].is_alive():
            self._threads[key] = threading.Thread(target=work, name="stoker-delivery", daemon=True)
            self._threads[key].start()

    def _deliver_all(self, sender: ChannelSender) -> None:
        try:
            while not self._stopping.is_set() and self._deliver_next(sender):
                pass
            log_recovered("send an alert")
        except StorageError as error:
            note_failure("send an alert", error)
        except Exception as error:
            note_failure("send an alert", error)
            log.exception("Alerts for %s could not be delivered", sender.name)

    def _deliver_next(self, sender: ChannelSender) -> bool:
        limit = 1 if sender.has_incidents else _MAX_EVENTS_PER_MESSAGE
        with self._database.read() as tx:
            ours = [each for each in alert_channels.every(tx) if each.digest == sender.digest]
            if not (ours and ours[0].waiting and ours[0].next_at <= tx.now):
                return False
            channel = ours[0]
            events, last = alert_channels.undelivered(tx, channel, limit)
            address = dashboard_address(tx, self._settings)
        with self._database.write() as tx:
            if not events:
                alert_channels.advance(tx, channel, last, delivered=False)
            if not (events and alert_channels.claim(tx, channel, _LEASE)):
                return False
        batch = next_to_send(events)
        is_wanted = sender.takes(batch[0])
        try:
            if is_wanted:
                sender.send(batch, self._settings.environment, address)
        except DeliveryFailed as error:
            self._record_failure(channel, batch[-1].id, tx.now - batch[-1].at, str(error))
            return False
        with self._database.write() as tx:
            alert_channels.advance(tx, channel, batch[-1].id, delivered=is_wanted)
        return True

    def _record_failure(self, channel: Channel, event_id: int, age: float, error: str) -> None:
        gives_up = age > _GIVE_UP_AFTER and channel.failures > 10
        delay = min(self._interval * 2 ** min(channel.failures, 20), _LONGEST_DELAY)
        if gives_up or error != channel.error:
            outcome = "is given up" if gives_up else "will be tried again"
            log.warning("An alert for %s failed and %s: %s", channel.name, outcome, error)
        with self._database.write() as tx:
            alert_channels.postpone(tx, channel, delay, error)
            if gives_up:
                alert_channels.advance(tx, channel, event_id, delivered=False)

    def _ping(self, url: str) -> None:
        from urllib.request import urlopen

        try:
            urlopen(url, timeout=10).close()
        except Exception as error:
            if not self._ping_failed:
                # The error's own message may quote the URL, which is a secret.
                reason = getattr(error, "code", None) or type(error).__name__
                log.warning("alert_ping_url could not be reached: %s", reason)
            self._ping_failed = True
        else:
            self._ping_failed = False


def remove_old_alerts(database: Database, settings: Settings) -> None:
    with database.read() as tx:
        retention = with_shared_settings(tx, settings).alert_retention
        if not (alerts.has_old(tx, retention) or alert_channels.has_abandoned(tx, _GIVE_UP_AFTER)):
            return
    with database.write() as tx:
        if tx.try_lock("alerts"):
            alert_channels.remove_abandoned(tx, _GIVE_UP_AFTER)
            sent_to_all = min(
                (each.last_event_id for each in alert_channels.every(tx)), default=None
            )
            alerts.remove_old(tx, retention, sent_to_all)
