"""The Alerts page and its part of the JSON API."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response

from stoker.admin.alerts import AlertPage, Alerts, TrialResult
from stoker.admin.context import PAGE_SIZE

from .api.models import Cursor, Limit
from .context import AdminDep, url
from .pages.frame import page, part

pages = APIRouter()
api = APIRouter(tags=["alerts"], generate_unique_id_function=lambda route: route.name)


@pages.get("/alerts")
def alerts_page(request: Request, admin: AdminDep, cursor: str | None = None) -> Response:
    listed = Alerts(admin).page(cursor=cursor)
    return page(request, admin, "alerts.html", alerts=listed, cursor=cursor)


@pages.post("/alerts/test")
def test_from_page(request: Request, admin: AdminDep) -> Response:
    results = Alerts(admin).send_test()
    message = " ".join(map(str, results))
    tone = "bad" if any(result.error for result in results) else "good"
    back = url(request, "/alerts")
    return part(
        request, admin, "answers/message.html", "Test alert", back, message=message, tone=tone
    )


@api.get("/alerts")
def list_alerts(admin: AdminDep, cursor: Cursor = None, limit: Limit = PAGE_SIZE) -> AlertPage:
    """Every open alert, a page of past ones, and how delivery to each channel is going."""
    return Alerts(admin).page(cursor=cursor, limit=limit)


@api.post("/alerts/test")
def send_test_alert(admin: AdminDep) -> list[TrialResult]:
    """Send a test message to each alert URL."""
    return Alerts(admin).send_test()
