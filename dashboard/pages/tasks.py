"""Tasks: their statistics, pausing them, and running one from a form."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response

from stoker.admin import Admin
from stoker.admin.context import InvalidArguments
from stoker.errors import ArgumentError
from stoker.values.times import seconds

from ..common.context import AdminDep
from .links import Links
from .responses import action_result, page, redirect

router = APIRouter(prefix="/tasks")

_ARGUMENT = "arg."


@dataclass(frozen=True, slots=True)
class SubmittedForm:
    """The Run form as it was sent, and what is wrong with it."""

    values: dict[str, str] = field(default_factory=dict)
    field_errors: dict[str, str] = field(default_factory=dict)
    error: str = ""


async def _form_values(request: Request) -> dict[str, str]:
    # Browsers send a line break as CRLF, which is not what was typed.
    form = await request.form()
    return {name: str(value).replace("\r\n", "\n") for name, value in form.items()}


@router.get("")
def task_list(request: Request, admin: AdminDep, period: str = "day") -> Response:
    tasks = admin.tasks(period)
    return page(request, "tasks.html", tasks=tasks, period=period.strip().lower())


@router.get("/{slug}")
def task_page(
    request: Request, admin: AdminDep, slug: str, name: str = "", period: str = "hour"
) -> Response:
    return _task_response(request, admin, name or slug, period, SubmittedForm())


# The path is not /tasks/pause, because the Run form of a task named "pause" posts there.
@router.post("/-/pause")
def pause(request: Request, admin: AdminDep, name: Annotated[str, Form()]) -> Response:
    changed = admin.pause_task(name)
    done = f"Paused {name}. Its running jobs finish, and no more start."
    unchanged = f"{name} was already paused."
    return action_result(request, Links(request).task(name), changed, done, unchanged)


@router.post("/-/resume")
def resume(request: Request, admin: AdminDep, name: Annotated[str, Form()]) -> Response:
    changed = admin.resume_task(name)
    done, unchanged = f"Resumed {name}.", f"{name} was not paused."
    return action_result(request, Links(request).task(name), changed, done, unchanged)


@router.post("/{slug}")
def run(
    request: Request,
    admin: AdminDep,
    slug: str,
    values: Annotated[dict[str, str], Depends(_form_values)],
    name: str = "",
    period: str = "hour",
) -> Response:
    name = name or slug
    arguments = {
        key.removeprefix(_ARGUMENT): text
        for key, text in values.items()
        if key.startswith(_ARGUMENT)
    }
    queue, delay = values.get("queue", "").strip(), values.get("delay", "").strip()
    try:
        wait = seconds(delay, "The delay") if delay else None
        job_id = admin.run_task(name, arguments, from_text=True, queue=queue or None, delay=wait)
    except ArgumentError as error:
        field_errors = error.fields if isinstance(error, InvalidArguments) else {}
        submitted = SubmittedForm(values, field_errors, str(error))
        return _task_response(request, admin, name, period, submitted)
    return redirect(request, Links(request).job(job_id))


def _task_response(
    request: Request, admin: Admin, name: str, period: str, submitted: SubmittedForm
) -> Response:
    task = admin.task(name, period)
    return page(
        request,
        "task.html",
        422 if submitted.error else 200,
        task=task,
        chart=admin.chart(period, task=task.name),
        form=admin.task_form(task.name) if task.spec else None,
        submitted=submitted,
    )
