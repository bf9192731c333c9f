"""The audit log."""

from fastapi import APIRouter

from stoker.admin.context import PAGE_SIZE
from stoker.admin.views.audit import AuditPage

from ..common.context import AdminDep
from .models import Cursor, Limit

router = APIRouter()


@router.get("/audit", tags=["audit"])
def list_audit(admin: AdminDep, cursor: Cursor = None, limit: Limit = PAGE_SIZE) -> AuditPage:
    return admin.audit(cursor=cursor, limit=limit)
