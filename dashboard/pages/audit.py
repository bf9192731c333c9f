"""The audit log."""

from fastapi import APIRouter, Request, Response

from stoker.admin.audit import bulk_action_is_running
from stoker.admin.search.parser import build_query
from stoker.errors import ArgumentError

from ..common.context import AdminDep, database_of, url
from .responses import list_page, page

router = APIRouter()


@router.get("/audit")
def audit(request: Request, admin: AdminDep, q: str = "", cursor: str | None = None) -> Response:
    try:
        found = admin.audit(q, cursor=cursor)
    except ArgumentError as error:
        return page(request, "audit.html", 422, search=q, refusal=str(error), every=0)
    return list_page(
        request,
        "audit.html",
        found.items,
        search=q,
        found=found,
        counting=bulk_action_is_running(database_of(request)),
        search_for=lambda **terms: url(request, "/audit", q=build_query(**terms)),
    )


@router.get("/audit/{entry_id}")
def audit_entry(
    request: Request,
    admin: AdminDep,
    entry_id: int,
    outcome: str | None = None,
    cursor: str | None = None,
) -> Response:
    found = admin.audit_entry(entry_id, outcome=outcome, cursor=cursor)
    return list_page(request, "audit_entry.html", found.jobs, found=found, outcome=outcome)
