"""Requeue and Delete: of the selected jobs, or as a bulk action on all matches."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from stoker.admin.search.parser import listing
from stoker.admin.views.actions import Operation
from stoker.admin.views.jobs import Listing
from stoker.errors import ArgumentError
from stoker.values.actions import Target
from stoker.values.states import Action, State, parse_enum
from stoker.values.text import trim

from ..common.context import AdminDep
from ..common.rendering import is_partial
from .links import Links
from .responses import fragment

router = APIRouter()

_SELECTED_JOB = re.compile(r"(\d{1,18}):([a-z]+):(\d{1,9})")


@router.post("/actions")
def act_on_selected(
    request: Request,
    admin: AdminDep,
    action: Annotated[Action, Form()],
    job: Annotated[list[str] | None, Form()] = None,
) -> Response:
    if not job:
        raise ArgumentError(f"Tick the jobs to {action} first.")
    targets = list(map(_target, job))
    result = admin.requeue(targets) if action == Action.REQUEUE else admin.delete(targets)
    back = Links(request).jobs(targets[0].state)
    title = action.capitalize()
    return fragment(request, "results/selection.html", title, back, action=action, result=result)


@router.post("/operations")
def propose(
    request: Request,
    admin: AdminDep,
    action: Annotated[Action, Form()],
    state: str = Listing.ALL,
    q: str = "",
) -> Response:
    operation = admin.propose(action, q, state)
    return operation_response(request, operation, Links(request).jobs(listing(state), q))


@router.post("/operations/{operation_id:int}")
def confirm(
    request: Request, admin: AdminDep, operation_id: int, spread: Annotated[str, Form()] = "0"
) -> Response:
    operation = admin.confirm(operation_id, spread=spread)
    admin.finish_in_background(operation_id)
    return operation_response(request, operation)


@router.get("/operations/{operation_id:int}")
def progress(request: Request, admin: AdminDep, operation_id: int) -> Response:
    return operation_response(request, admin.operation(operation_id))


def operation_response(request: Request, operation: Operation, back: str = "") -> Response:
    """Show a bulk action's confirmation dialog, its progress or its result, by its status."""
    template = "proposal" if operation.status == "proposed" else "operation"
    response = fragment(
        request,
        f"results/{template}.html",
        f"{operation.action.capitalize()} all matches",
        back or Links(request).jobs(),
        operation=operation,
    )
    if operation.status == "running" and not is_partial(request):
        response.headers["Refresh"] = "1"
    elif operation.status == "done":
        # Refresh at once, or the list would still show the jobs that were just changed.
        response.headers["HX-Trigger"] = "stoker:refresh"
    return response


def _target(value: str) -> Target:
    """Parse a checkbox's value: the job's id, and the state and run that the page showed."""
    match = _SELECTED_JOB.fullmatch(value)
    if match is None:
        raise ArgumentError(f"A job must be given as id:state:run, not {trim(value, 60)!r}.")
    return Target(int(match[1]), parse_enum(State, match[2], "state"), int(match[3]))
