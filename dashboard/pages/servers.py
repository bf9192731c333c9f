"""Servers, and the commands that operators give them."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from stoker.admin import Admin

from ..common.context import AdminDep, url
from .responses import action_result, page

router = APIRouter()


_COMMANDS = {
    "quiet": (Admin.quiet_server, "The server will finish what it runs, and take no more."),
    "resume": (Admin.resume_server, "The server will take jobs again."),
    "stop": (Admin.stop_server, "The server was told to stop."),
}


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
