"""Changing jobs: those with given ids, or every match of a search."""

from typing import Annotated, Any

import fastapi
from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictInt

from stoker.admin.jobs import signals
from stoker.admin.search.parser import listing
from stoker.admin.views.actions import ActionReport, Consequence, Operation
from stoker.values.actions import Target
from stoker.values.states import Action

from ..common.context import AdminDep
from ..common.errors import ErrorBody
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
    from_step: str | None = Field(None, description="For one job: the step to start again from.")


class Delete(Selection):
    children: StrictBool = Field(False, description="Also their fan-outs' unfinished children.")


class Destination(Body):
    queue: str | None = None
    priority: StrictInt | None = None
    at: str | None = Field(None, description="now, a delay such as 2h, or a date with its zone.")

    def destination(self) -> dict[str, Any]:
        return self.model_dump(include=set(Destination.model_fields))


class Move(Destination, Selection):
    model_config = ConfigDict(json_schema_extra={"examples": [{"ids": [12], "queue": "QUEUE"}]})


class Preview(Destination, Requeue, Delete):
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


class Signalled(BaseModel):
    woken: bool = Field(description="False if the job has not come to it yet, or had it already.")


@router.post("/jobs/requeue")
def requeue_jobs(admin: AdminDep, body: Requeue, args: ExactArguments) -> ActionReport:
    """Run jobs again now. Without a `state`, those that have succeeded are skipped."""
    changes = body.model_dump(include={"from_text", "from_step"})
    return ActionReport.of(admin.requeue(body.targets(), listing(body.state), args=args, **changes))


@router.post("/jobs/delete")
def delete_jobs(admin: AdminDep, body: Delete) -> ActionReport:
    """Move jobs to Deleted, and stop those that are running."""
    return ActionReport.of(
        admin.delete(body.targets(), listing(body.state), children=body.children)
    )


@router.post("/jobs/wake")
def wake_jobs(admin: AdminDep, body: Selection) -> ActionReport:
    """End the sleep or the snooze of jobs now."""
    return ActionReport.of(admin.wake(body.targets(), listing(body.state)))


@router.post(
    "/jobs/{job_id}/signals/{name:path}",
    responses={409: {"model": ErrorBody, "description": "The job would never get the signal"}},
)
def send_signal(
    admin: AdminDep,
    job_id: int,
    name: str,
    value: Annotated[Any, fastapi.Body(examples=[{"by": "ops"}])] = None,
) -> Signalled:
    """The body is the signal's JSON value itself. An empty one is null."""
    # FastAPI leaves the body unread unless its content type is JSON.
    value = signals.from_json(value) if isinstance(value, bytes) else value
    return Signalled(woken=admin.signal(job_id, name, value))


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
    options = body.model_dump(include={"args", "from_step", "children"}) | body.destination()
    return admin.preview(body.action, body.targets(), listing(body.state), **options)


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
