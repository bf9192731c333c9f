"""Changing jobs: those with given ids, or every match of a search."""

from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import ConfigDict, Field, StrictBool, StrictInt

from stoker.admin.search.parser import listing
from stoker.admin.views.actions import ActionReport, Consequence, Operation
from stoker.values.actions import Target
from stoker.values.states import Action

from ..common.context import AdminDep
from .arguments import ExactArguments
from .models import ANY_CASE, DURATION, LISTS, Body

router = APIRouter(tags=["jobs"])

ActionName = Annotated[Action, ANY_CASE]


class Selection(Body):
    ids: list[StrictInt]
    state: str | None = Field(None, description="Jobs in any other state are skipped.")
    runs: dict[int, StrictInt] = Field({}, description="By id, the `run` that a job must be at.")

    def targets(self) -> list[Target]:
        return [Target(job_id, run=self.runs.get(job_id)) for job_id in self.ids]


class Requeue(Selection):
    args: dict[str, Any] | None = Field(None, description="For one job: the arguments to change.")
    from_text: StrictBool = Field(False, description="Read strings as if typed in a form.")


class Destination(Body):
    queue: str | None = None
    priority: StrictInt | None = None
    at: str | None = Field(None, description="now, a delay such as 2h, or a date with its zone.")

    def destination(self) -> dict[str, Any]:
        return self.model_dump(include=set(Destination.model_fields))


class Move(Destination, Selection):
    model_config = ConfigDict(json_schema_extra={"examples": [{"ids": [12], "queue": "QUEUE"}]})


class Preview(Destination, Selection):
    action: ActionName


class Proposal(Destination):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"action": "requeue", "state": "failed"}]}
    )

    action: ActionName
    state: str | None = Field(None, description=LISTS)
    q: str = ""


class Confirmation(Body):
    spread: float | str = Field(0, description=f"Requeued jobs fall due over this time. {DURATION}")


@router.post("/jobs/requeue")
def requeue_jobs(admin: AdminDep, body: Requeue, args: ExactArguments) -> ActionReport:
    """Run jobs again now. Without a `state`, those that have succeeded are skipped."""
    result = admin.requeue(body.targets(), listing(body.state), args=args, from_text=body.from_text)
    return ActionReport.of(result)


@router.post("/jobs/delete")
def delete_jobs(admin: AdminDep, body: Selection) -> ActionReport:
    """Move jobs to Deleted, and stop those that are running."""
    return ActionReport.of(admin.delete(body.targets(), listing(body.state)))


@router.post("/jobs/restore")
def restore_jobs(admin: AdminDep, body: Selection) -> ActionReport:
    """Put deleted jobs back as they were."""
    return ActionReport.of(admin.restore(body.targets(), listing(body.state)))


@router.post("/jobs/edit")
def edit_jobs(admin: AdminDep, body: Move) -> ActionReport:
    """Move waiting or failed jobs to another queue, priority or time."""
    return ActionReport.of(admin.edit(body.targets(), listing(body.state), **body.destination()))


@router.post("/jobs/preview")
def preview_action(admin: AdminDep, body: Preview) -> list[Consequence]:
    """Say what else an action would do, such as start a child. Nothing changes."""
    return admin.preview(body.action, body.targets(), listing(body.state), **body.destination())


@router.post("/operations")
def propose_operation(admin: AdminDep, body: Proposal) -> Operation:
    """Record and count the jobs that match now. Nothing changes until it is confirmed."""
    return admin.propose(body.action, body.q, listing(body.state), **body.destination())


@router.post("/operations/{operation_id}/confirm")
def confirm_operation(
    admin: AdminDep, operation_id: int, body: Confirmation | None = None
) -> Operation:
    operation = admin.confirm(operation_id, spread=body.spread if body else 0)
    admin.finish_in_background(operation_id)
    return operation


@router.post("/operations/{operation_id}/undo")
def propose_undo(admin: AdminDep, operation_id: int) -> Operation:
    """Propose to restore the jobs that a bulk Delete changed."""
    return admin.propose_undo(operation_id)


@router.get("/operations/{operation_id}")
def read_operation(admin: AdminDep, operation_id: int) -> Operation:
    return admin.operation(operation_id)
