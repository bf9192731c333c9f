"""Open and past alerts, and their channels."""

from fastapi import APIRouter, Request, Response

from stoker.admin.alerts import Alerts

from ..common.context import AdminDep, url
from .responses import action_result, fragment, list_page

router = APIRouter()


@router.get("/alerts")
def alert_list(request: Request, admin: AdminDep, cursor: str | None = None) -> Response:
    listed = Alerts(admin).page(cursor=cursor)
    return list_page(request, "alerts.html", listed.past, alerts=listed, cursor=cursor)


@router.post("/alerts/test")
def send_test_alert(request: Request, admin: AdminDep) -> Response:
    results = Alerts(admin).send_test()
    message = " ".join(map(str, results))
    outcomes = {result.outcome for result in results}
    tone = "bad" if "failed" in outcomes else "neutral" if "queued" in outcomes else "good"
    back = url(request, "/alerts")
    return fragment(request, "results/message.html", "Test alert", back, message=message, tone=tone)


@router.post("/alerts/channels/{channel_id}/remove")
def remove_alert_channel(request: Request, admin: AdminDep, channel_id: str) -> Response:
    removed = Alerts(admin).remove_channel(channel_id)
    return action_result(request, url(request, "/alerts"), True, f"Removed {removed.name}.")
