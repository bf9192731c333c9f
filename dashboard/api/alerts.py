"""Alerts and their channels."""

from fastapi import APIRouter

from stoker.admin.alerts.channels import ChannelInfo, TrialResult
from stoker.admin.alerts.listing import AlertPage, Alerts
from stoker.admin.context import PAGE_SIZE

from ..common.context import AdminDep
from .models import Cursor, Limit

router = APIRouter()


@router.get("/alerts", tags=["alerts"])
def list_alerts(admin: AdminDep, cursor: Cursor = None, limit: Limit = PAGE_SIZE) -> AlertPage:
    """Every open alert, a page of past ones, and how delivery to each channel is going."""
    return Alerts(admin).page(cursor=cursor, limit=limit)


@router.post("/alerts/test", tags=["alerts"])
def send_test_alert(admin: AdminDep) -> list[TrialResult]:
    """Send a test message to each alert URL."""
    return Alerts(admin).send_test()


@router.delete("/alerts/channels/{channel_id}", tags=["alerts"])
def remove_alert_channel(admin: AdminDep, channel_id: str) -> ChannelInfo:
    """Forget a URL that was replaced, and drop the updates that wait for it."""
    return Alerts(admin).remove_channel(channel_id)
