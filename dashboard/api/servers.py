"""Servers, and the commands that operators give them."""

from typing import Annotated

from fastapi import APIRouter, Query

from stoker.admin.context import MAX_PAGE_SIZE
from stoker.admin.views.servers import ServerInfo

from ..common.context import AdminDep
from .models import Changed

router = APIRouter()


@router.get("/servers", tags=["servers"])
def list_servers(
    admin: AdminDep, gone: Annotated[int, Query(ge=0, le=MAX_PAGE_SIZE)] = 20
) -> list[ServerInfo]:
    """Alive and silent servers, then the last few that are gone."""
    return admin.servers(gone=gone)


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
