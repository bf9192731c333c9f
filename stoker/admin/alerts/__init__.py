"""Alerts: watching for conditions, telling people, and listing what happened."""

from stoker.admin.alerts.listing import AlertPage, Alerts, ChannelInfo, TrialResult
from stoker.admin.alerts.watcher import Watcher

__all__ = ["AlertPage", "Alerts", "ChannelInfo", "TrialResult", "Watcher"]
