"""Actions on the selected jobs, or on all matches. Each asks first if it may surprise."""

import re
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Request, Response

from stoker.admin import Admin
from stoker.admin.jobs.edits import Destination, due_time
from stoker.admin.search.parser import listing
from stoker.admin.views.actions import Operation
from stoker.admin.views.jobs import Listing
from stoker.errors import ArgumentError, ConfigurationError
from stoker.scheduling.timezones import zone
from stoker.values.actions import Target
from stoker.values.states import Action, State, parse_enum
from stoker.values.text import trim

from ..common.context import AdminDep, url
from ..common.rendering import is_partial
from .forms import as_number
from .links import Links
from .responses import fragment

router = APIRouter()

_SELECTED_JOB = re.compile(r"(\d{1,18}):([a-z]+)(?::(\d{1,9}))?")


@dataclass(frozen=True, slots=True)
class Answer:
    """What the operator sent from a dialog. The texts are those of the Move dialog."""

    confirmed: Annotated[bool, Form()] = False
    queue: Annotated[str, Form()] = ""
    priority: Annotated[str, Form()] = ""
    at: Annotated[str, Form()] = ""
    #: The warnings that the dialog has shown.
    warned_of: Annotated[str, Form()] = ""
    #: The browser's, for a time that is typed without one.
    timezone: Annotated[str, Form()] = "UTC"
    #: The step to requeue from, and whether a Delete takes the children too.
    from_step: Annotated[str, Form()] = ""
    children: Annotated[bool, Form()] = False

    def options(self, action: Action) -> dict[str, Any]:
        if action == Action.REQUEUE:
            return {"from_step": self.from_step or None}
        return {"children": self.children} if action == Action.DELETE else {}

    def destination(self, admin: Admin) -> Destination:
        priority, at = self.priority.strip(), self.at.strip()
        return {
            "queue": self.queue.strip() or None,
            "priority": as_number(priority) if priority else None,
            "at": due_time(at, admin.now(), self._zone()) if at else None,
        }

    def _zone(self) -> tzinfo | None:
        try:
            return zone(self.timezone)
        except ConfigurationError:  # Then a date has to name its zone.
            return None


AnswerDep = Annotated[Answer, Depends()]


@router.post("/actions")
def act_on_selected(
    request: Request,
    admin: AdminDep,
    action: Annotated[Action, Form()],
    answer: AnswerDep,
    job: Annotated[list[str] | None, Form()] = None,
) -> Response:
    if not job:
        raise ArgumentError(f"Tick the jobs to {action.verb} first.")
    targets = list(map(_target, job))
    back, title = Links(request).jobs(targets[0].state), action.verb.capitalize()
    respond = partial(fragment, request, title=title, back=back, action=action, targets=targets)
    if action == Action.EDIT:
        ask = partial(_move_dialog, request, admin, back, answer, targets=targets)
        if not answer.confirmed:
            return ask()
        try:
            destination = answer.destination(admin)
            found = admin.preview(action, targets, **destination)
            warnings = " ".join(each.sentence for each in found)
            if found and answer.warned_of != warnings:
                return ask(consequences=found, warnings=warnings)
            return respond("results/selection.html", result=admin.edit(targets, **destination))
        except ArgumentError as error:
            return ask(error=str(error))
    options = answer.options(action)
    # Restore is the way to undo, so it takes one click.
    if not answer.confirmed and action != Action.RESTORE:
        found = admin.preview(action, targets, **options)
        if found or answer.from_step or action == Action.DELETE:
            return respond("results/confirm.html", consequences=found, answer=answer)
    return respond("results/selection.html", result=getattr(admin, action)(targets, **options))


@router.post("/operations")
def propose(
    request: Request,
    admin: AdminDep,
    action: Annotated[Action, Form()],
    answer: AnswerDep,
    state: str = Listing.ALL,
    q: str = "",
) -> Response:
    back = Links(request).jobs(listing(state), q)
    propose_matches = partial(admin.propose, action, q, listing(state), as_listed=True)
    if action != Action.EDIT:
        return operation_response(request, propose_matches(), back)
    address = url(request, "/operations", state=state, q=q)
    ask = partial(_move_dialog, request, admin, back, answer, address=address)
    if not answer.confirmed:
        return ask()
    try:
        operation = propose_matches(**answer.destination(admin))
    except ArgumentError as error:
        return ask(error=str(error))
    return operation_response(request, operation, back)


@router.post("/operations/{operation_id:int}")
def confirm(
    request: Request, admin: AdminDep, operation_id: int, spread: Annotated[str, Form()] = "0"
) -> Response:
    operation = admin.confirm(operation_id, spread=spread)
    admin.finish_in_background(operation_id)
    return operation_response(request, operation)


@router.post("/operations/{operation_id:int}/undo")
def propose_undo(request: Request, admin: AdminDep, operation_id: int) -> Response:
    return operation_response(request, admin.propose_undo(operation_id))


@router.get("/operations/{operation_id:int}")
def progress(request: Request, admin: AdminDep, operation_id: int) -> Response:
    return operation_response(request, admin.operation(operation_id))


def operation_response(request: Request, operation: Operation, back: str = "") -> Response:
    """Show a bulk action's confirmation dialog, its progress or its result, by its status."""
    template = "proposal" if operation.status == "proposed" else "operation"
    response = fragment(
        request,
        f"results/{template}.html",
        f"{operation.action.verb.capitalize()} all matches",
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
    run = int(match[3]) if match[3] else None
    return Target(int(match[1]), parse_enum(State, match[2], "state"), run)


def _move_dialog(
    request: Request, admin: Admin, back: str, answer: Answer, **given: object
) -> Response:
    """Ask where to move the `targets`, or the matches that a post to `address` proposes."""
    shown: dict[str, object] = {
        "targets": [],
        "address": url(request, "/actions"),
        "error": "",
        "consequences": [],
    }
    shown |= {"answer": answer, "queues": [queue.name for queue in admin.queues()]}
    return fragment(request, "results/move.html", "Move", back, **shown | given)
