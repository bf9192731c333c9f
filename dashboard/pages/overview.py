"""The overview and the audit trail."""

from fastapi import APIRouter, Request, Response

from ..context import AdminDep
from .frame import page

router = APIRouter()


@router.get("/")
def overview(request: Request, admin: AdminDep, period: str = "minutes") -> Response:
    problems, headline, chart = admin.attention(), admin.headline(), admin.chart(period)
    return page(request, admin, "overview.html", problems=problems, headline=headline, chart=chart)


@router.get("/audit")
def audit(request: Request, admin: AdminDep, cursor: str | None = None) -> Response:
    return page(request, admin, "audit.html", found=admin.audit(cursor=cursor))
