"""Alerts and their channels."""

from fastapi import APIRouter

from stoker.admin.alerts.listing import AlertPage, Alerts, TrialResult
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
