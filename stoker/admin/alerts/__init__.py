"""Alerts: watching for conditions, telling people, and listing what happened."""

from stoker.admin.alerts.listing import AlertPage, Alerts, ChannelInfo, TrialResult

__all__ = ["AlertPage", "Alerts", "ChannelInfo", "TrialResult"]
