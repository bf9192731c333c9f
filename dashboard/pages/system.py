"""The overview, queues, servers, alerts and the audit log."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from stoker.admin import Admin
from stoker.admin.alerts import Alerts
from stoker.admin.audit import bulk_action_is_running
from stoker.errors import NotFound
from stoker.values.text import queue_name

from ..common.context import AdminDep, database_of, url
from .responses import action_result, fragment, list_page, page

router = APIRouter()
_COMMANDS = {
    "quiet": (Admin.quiet_server, "The server will finish what it runs, and take no more."),
    "resume": (Admin.resume_server, "The server will take jobs again."),
    "stop": (Admin.stop_server, "The server was told to stop."),
}


@router.get("/")
def overview(request: Request, admin: AdminDep, period: str = "minutes") -> Response:
    problems, headline, chart = admin.attention(), admin.headline(), admin.chart(period)
    return page(request, "overview.html", problems=problems, headline=headline, chart=chart)


@router.get("/audit")
def audit(request: Request, admin: AdminDep, cursor: str | None = None) -> Response:
    counting = bulk_action_is_running(database_of(request))
    found = admin.audit(cursor=cursor)
    return list_page(request, "audit.html", found.items, found=found, counting=counting)


@router.get("/queues")
def queue_list(request: Request, admin: AdminDep) -> Response:
    return page(request, "queues.html", queues=admin.queues())


@router.get("/queues/{slug}")
def queue_page(
    request: Request, admin: AdminDep, slug: str, name: str = "", period: str = "minutes"
) -> Response:
    name = queue_name(name or slug)
    queue = next((queue for queue in admin.queues() if queue.name == name), None)
    if queue is None:
        raise NotFound(f"There is no queue {name}.")
    return page(request, "queue.html", queue=queue, chart=admin.chart(period, queue=name))


@router.post("/queues/pause")
def pause_queue(request: Request, admin: AdminDep, name: Annotated[str, Form()]) -> Response:
    changed = admin.pause_queue(name)
    done = f"Paused queue {name}. Its running jobs finish, and no more start."
    unchanged = f"Queue {name} was already paused."
    return action_result(request, url(request, "/queues"), changed, done, unchanged)


@router.post("/queues/resume")
def resume_queue(request: Request, admin: AdminDep, name: Annotated[str, Form()]) -> Response:
    changed = admin.resume_queue(name)
    done, unchanged = f"Resumed queue {name}.", f"Queue {name} was not paused."
    return action_result(request, url(request, "/queues"), changed, done, unchanged)


@router.get("/servers")
def server_list(request: Request, admin: AdminDep) -> Response:
    return page(request, "servers.html", servers=admin.servers(), every=1)


@router.post("/servers/{server_id:int}/{command}")
def command_server(
    request: Request, admin: AdminDep, server_id: int, command: Literal["quiet", "resume", "stop"]
) -> Response:
    send, done = _COMMANDS[command]
    unchanged = "Nothing changed: the server already had that command, or has stopped."
    return action_result(request, url(request, "/servers"), send(admin, server_id), done, unchanged)


@router.get("/alerts")
def alert_list(request: Request, admin: AdminDep, cursor: str | None = None) -> Response:
    listed = Alerts(admin).page(cursor=cursor)
    return list_page(request, "alerts.html", listed.past, alerts=listed, cursor=cursor)


@router.post("/alerts/test")
def send_test_alert(request: Request, admin: AdminDep) -> Response:
    results = Alerts(admin).send_test()
    message = " ".join(map(str, results))
    tone = "bad" if any(result.error for result in results) else "good"
    back = url(request, "/alerts")
    return fragment(request, "results/message.html", "Test alert", back, message=message, tone=tone)
