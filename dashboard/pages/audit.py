"""The audit log."""

from fastapi import APIRouter, Request, Response

from stoker.admin.audit import bulk_action_is_running

from ..common.context import AdminDep, database_of
from .responses import list_page

router = APIRouter()


@router.get("/audit")
def audit(request: Request, admin: AdminDep, cursor: str | None = None) -> Response:
    counting = bulk_action_is_running(database_of(request))
    found = admin.audit(cursor=cursor)
    return list_page(request, "audit.html", found.items, found=found, counting=counting)
