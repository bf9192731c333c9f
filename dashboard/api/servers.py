"""Servers, and the commands that operators give them."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, StrictInt

from stoker.admin.context import MAX_PAGE_SIZE
from stoker.admin.views.servers import ServerDetail, ServerInfo

from ..common.context import AdminDep
from .models import Changed

router = APIRouter()


class Resize(BaseModel):
    model_config = ConfigDict(extra="forbid")

    workers: StrictInt


@router.get("/servers", tags=["servers"])
def list_servers(
    admin: AdminDep, gone: Annotated[int, Query(ge=0, le=MAX_PAGE_SIZE)] = 20
) -> list[ServerInfo]:
    """Alive and silent servers, then the last few that are gone."""
    return admin.servers(gone=gone)


@router.get("/servers/{server_id}", tags=["servers"])
def get_server(admin: AdminDep, server_id: int) -> ServerDetail:
    """One server, and each of its workers with its jobs, CPU and memory."""
    return admin.server(server_id)


@router.post("/servers/{server_id}/quiet", tags=["servers"])
def quiet_server(admin: AdminDep, server_id: int) -> Changed:
    """Have the server finish its running jobs and claim no more."""
    return Changed(changed=admin.quiet_server(server_id))


@router.post("/servers/{server_id}/resume", tags=["servers"])
def resume_server(admin: AdminDep, server_id: int) -> Changed:
    return Changed(changed=admin.resume_server(server_id))


@router.post("/servers/{server_id}/stop", tags=["servers"])
def stop_server(admin: AdminDep, server_id: int) -> Changed:
    return Changed(changed=admin.stop_server(server_id))


@router.post("/servers/{server_id}/resize", tags=["servers"])
def resize_server(admin: AdminDep, server_id: int, body: Resize) -> Changed:
    """Change how many workers it may run, until it restarts. Shrinking interrupts no job."""
    return Changed(changed=admin.resize_server(server_id, body.workers))


@router.post("/servers/{server_id}/declare-dead", tags=["servers"])
def declare_server_dead(admin: AdminDep, server_id: int) -> Changed:
    """End a server that is silent past its timeout, and rescue its jobs."""
    return Changed(changed=admin.declare_server_dead(server_id))
