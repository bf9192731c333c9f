"""Removing old alerts, and the channels of URLs that no process has any more."""

from __future__ import annotations

from stoker.admin.alerts.delivery import GIVE_UP_AFTER
from stoker.admin.shared_settings import with_shared_settings
from stoker.settings import Settings
from stoker.storage import alert_channels, alerts
from stoker.storage.database import Database


def remove_old_alerts(database: Database, settings: Settings) -> None:
    with database.read() as tx:
        retention = with_shared_settings(tx, settings).alert_retention
        if not (alerts.has_old(tx, retention) or alert_channels.has_abandoned(tx, GIVE_UP_AFTER)):
            return
    with database.write() as tx:
        if tx.try_lock("alerts"):
            alert_channels.remove_abandoned(tx, GIVE_UP_AFTER)
            sent_to_all = min(
                (each.last_event_id for each in alert_channels.every(tx)), default=None
            )
            alerts.remove_old(tx, retention, sent_to_all)
