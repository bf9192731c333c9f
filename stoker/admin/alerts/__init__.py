"""Alerts: watching for conditions, telling people, and listing what happened."""

from stoker.admin.alerts.listing import AlertPage, Alerts, ChannelInfo, TrialResult
from stoker.admin.alerts.watcher import AlertWatcher

__all__ = ["AlertPage", "AlertWatcher", "Alerts", "ChannelInfo", "TrialResult"]
