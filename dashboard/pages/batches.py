"""Batches."""

from fastapi import APIRouter, Request, Response

from stoker.admin.search.parser import build_query

from ..common.context import AdminDep
from ..common.sorting import SortedTable
from .actions import operation_response
from .links import Links
from .responses import list_page, page

router = APIRouter(prefix="/batches")

_JOBS_SHOWN = 20


@router.get("")
def batch_list(
    request: Request,
    admin: AdminDep,
    cursor: str | None = None,
    sort: str = "",
    fan_outs: bool | None = None,
    job: int | None = None,
) -> Response:
    sort = sort.strip().lower() or "-created"
    found = admin.batches(cursor=cursor, sort=sort, fan_outs=fan_outs, job_id=job)
    table = SortedTable(found.items, sort.removeprefix("-"), sort.startswith("-"))
    return list_page(
        request,
        "batches.html",
        found.items,
        found=found,
        table=table,
        fan_outs=fan_outs,
        job_id=job,
    )


@router.get("/{batch_id:int}")
def batch_page(request: Request, admin: AdminDep, batch_id: int) -> Response:
    batch = admin.batch(batch_id)
    found = admin.jobs(query=build_query(batch=batch_id), limit=_JOBS_SHOWN)
    return page(request, "batch.html", batch=batch, found=found)


@router.post("/{batch_id:int}/requeue-failed")
def requeue_failed(request: Request, admin: AdminDep, batch_id: int) -> Response:
    operation = admin.propose_requeue_failed(batch_id)
    return operation_response(request, operation, Links(request).batch(batch_id))


@router.post("/{batch_id:int}/delete-rest")
def delete_rest(request: Request, admin: AdminDep, batch_id: int) -> Response:
    operation = admin.propose_delete_rest(batch_id)
    return operation_response(request, operation, Links(request).batch(batch_id))
