"""Servers, and the commands that operators give them."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from stoker.admin import Admin
from stoker.values.command_hints import server_command
from stoker.values.servers import requested
from stoker.values.text import plural

from ..common.context import AdminDep, url
from .links import Links
from .responses import action_result, page

router = APIRouter()


_COMMANDS = {
    "quiet": (Admin.quiet_server, requested("The server", "take no more jobs")),
    "resume": (Admin.resume_server, requested("The server", "take jobs again")),
    "stop": (Admin.stop_server, requested("The server", "stop")),
    "declare-dead": (Admin.declare_server_dead, "The server was declared dead."),
}


@router.get("/servers")
def server_list(request: Request, admin: AdminDep) -> Response:
    start = server_command(admin.settings.url)
    return page(request, "servers.html", servers=admin.servers(), start_command=start, every=1)


@router.get("/servers/{server_id:int}")
def server_page(request: Request, admin: AdminDep, server_id: int) -> Response:
    return page(request, "server.html", server=admin.server(server_id))


@router.post("/servers/{server_id:int}/resize")
def resize_server(
    request: Request, admin: AdminDep, server_id: int, workers: Annotated[int, Form()]
) -> Response:
    changed, size = admin.resize_server(server_id, workers), plural(workers, "worker")
    done = requested("The server", f"run up to {size}")
    unchanged = f"Nothing changed: the server already runs up to {size}."
    return action_result(request, Links(request).server(server_id), changed, done, unchanged)


@router.post("/servers/{server_id:int}/{command}")
def command_server(
    request: Request,
    admin: AdminDep,
    server_id: int,
    command: Literal["quiet", "resume", "stop", "declare-dead"],
) -> Response:
    send, done = _COMMANDS[command]
    unchanged = "Nothing changed: the server already had that command, or is gone."
    return action_result(request, url(request, "/servers"), send(admin, server_id), done, unchanged)
