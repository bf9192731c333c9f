"""Changing jobs: those with given ids, or every match of a search."""

from fastapi import APIRouter

from stoker.admin.views.actions import ActionReport, Operation
from stoker.values.actions import Target

from ..common.context import AdminDep
from .models import Confirmation, Proposal, Selection

router = APIRouter(tags=["jobs"])


@router.post("/jobs/requeue")
def requeue_jobs(admin: AdminDep, body: Selection) -> ActionReport:
    return ActionReport.of(admin.requeue(_targets(body), body.state))


@router.post("/jobs/delete")
def delete_jobs(admin: AdminDep, body: Selection) -> ActionReport:
    return ActionReport.of(admin.delete(_targets(body), body.state))


@router.post("/operations")
def propose_operation(admin: AdminDep, body: Proposal) -> Operation:
    """Record and count the jobs that match now. Nothing changes until it is confirmed."""
    return admin.propose(body.action, body.q, body.state)


@router.post("/operations/{operation_id}/confirm")
def confirm_operation(
    admin: AdminDep, operation_id: int, body: Confirmation | None = None
) -> Operation:
    operation = admin.confirm(operation_id, spread=body.spread if body else 0)
    admin.finish_in_background(operation_id)
    return operation


@router.get("/operations/{operation_id}")
def read_operation(admin: AdminDep, operation_id: int) -> Operation:
    return admin.operation(operation_id)


def _targets(body: Selection) -> list[Target]:
    return [Target(job_id, run=body.runs.get(job_id)) for job_id in body.ids]
