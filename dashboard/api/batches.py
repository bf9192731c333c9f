"""Batches."""

from fastapi import APIRouter

from stoker.admin.context import PAGE_SIZE
from stoker.admin.views.actions import Operation
from stoker.admin.views.batches import BatchDetail, BatchPage
from stoker.admin.views.workflows import Workflow

from ..common.context import AdminDep
from .models import Cursor, Limit

router = APIRouter()


@router.get("/batches", tags=["batches"])
def list_batches(
    admin: AdminDep,
    cursor: Cursor = None,
    limit: Limit = PAGE_SIZE,
    fan_outs: bool | None = None,
    job_id: int | None = None,
) -> BatchPage:
    """`fan_outs` chooses only fan-outs or only other batches, and `job_id` one job's fan-outs."""
    return admin.batches(cursor=cursor, limit=limit, fan_outs=fan_outs, job_id=job_id)


@router.get("/batches/{batch_id}", tags=["batches"])
def read_batch(admin: AdminDep, batch_id: int) -> BatchDetail:
    return admin.batch(batch_id)


@router.get("/jobs/{job_id}/workflow", tags=["jobs"])
def read_workflow(admin: AdminDep, job_id: int) -> Workflow:
    """The jobs, batches and fan-outs around a job, with large groups folded."""
    return admin.workflow(job_id)


@router.post("/batches/{batch_id}/requeue-failed", tags=["batches"])
def propose_requeue_failed(admin: AdminDep, batch_id: int) -> Operation:
    """Returns an operation, which changes nothing until it is confirmed."""
    return admin.propose_requeue_failed(batch_id)


@router.post("/batches/{batch_id}/delete-rest", tags=["batches"])
def propose_delete_rest(admin: AdminDep, batch_id: int) -> Operation:
    """Returns an operation, which changes nothing until it is confirmed."""
    return admin.propose_delete_rest(batch_id)
