"""The audit log."""

from typing import Annotated

from fastapi import APIRouter, Query

from stoker.admin.context import PAGE_SIZE
from stoker.admin.views.audit import AuditDetail, AuditPage

from ..common.context import AdminDep
from .models import Cursor, Limit

router = APIRouter()

_EXAMPLE = "job:153 by:dana action:delete since:1d"
AuditSearch = Annotated[str, Query(description="A search of the log.", examples=[_EXAMPLE])]
Outcome = Annotated[str | None, Query(description="Only the `changed` or the `skipped` jobs.")]


@router.get("/audit", tags=["audit"])
def list_audit(
    admin: AdminDep, q: AuditSearch = "", cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> AuditPage:
    """What operators did, newest first. `jobs` says what became of the jobs that `q` names."""
    return admin.audit(q, cursor=cursor, limit=limit)


@router.get("/audit/{entry_id}", tags=["audit"])
def get_audit_entry(
    admin: AdminDep,
    entry_id: int,
    outcome: Outcome = None,
    cursor: Cursor = None,
    limit: Limit = PAGE_SIZE,
) -> AuditDetail:
    """One entry, with a page of the jobs that it changed or skipped."""
    return admin.audit_entry(entry_id, outcome=outcome, cursor=cursor, limit=limit)
