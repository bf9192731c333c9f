"""Tasks: their figures, pausing them, and running one from a form."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response

from stoker.admin import Admin
from stoker.admin.context import InvalidArguments
from stoker.errors import ArgumentError
from stoker.values.times import seconds

from ..common.context import AdminDep
from .links import Links
from .responses import answer, go_to, page

router = APIRouter(prefix="/tasks")

_ARGUMENT = "arg."


@dataclass(frozen=True, slots=True)
class Draft:
    """The Run form as it was sent, and what is wrong with it."""

    typed: dict[str, str] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    refusal: str = ""


async def _typed(request: Request) -> dict[str, str]:
    # Browsers send a line break as CRLF, which is not what was typed.
    form = await request.form()
    return {name: str(value).replace("\r\n", "\n") for name, value in form.items()}


@router.get("")
def task_list(request: Request, admin: AdminDep, period: str = "day") -> Response:
    tasks = admin.tasks(period)
    return page(request, admin, "tasks.html", tasks=tasks, period=period.strip().lower())


@router.get("/{slug}")
def task_page(
    request: Request, admin: AdminDep, slug: str, name: str = "", period: str = "hour"
) -> Response:
    return _show(request, admin, name or slug, period, Draft())


# Not /tasks/pause, which is where the form of a task with that name posts.
@router.post("/-/pause")
def pause(request: Request, admin: AdminDep, name: Annotated[str, Form()]) -> Response:
    changed = admin.pause_task(name)
    done = f"Paused {name}. Its running jobs finish, and no more start."
    already = f"{name} was already paused."
    return answer(request, admin, Links(request).task(name), changed, done, already)


@router.post("/-/resume")
def resume(request: Request, admin: AdminDep, name: Annotated[str, Form()]) -> Response:
    changed = admin.resume_task(name)
    done, already = f"Resumed {name}.", f"{name} was not paused."
    return answer(request, admin, Links(request).task(name), changed, done, already)


@router.post("/{slug}")
def run(
    request: Request,
    admin: AdminDep,
    slug: str,
    typed: Annotated[dict[str, str], Depends(_typed)],
    name: str = "",
    period: str = "hour",
) -> Response:
    name = name or slug
    arguments = {
        key.removeprefix(_ARGUMENT): text
        for key, text in typed.items()
        if key.startswith(_ARGUMENT)
    }
    queue, delay = typed.get("queue", "").strip(), typed.get("delay", "").strip()
    try:
        wait = seconds(delay, "The delay") if delay else None
        job_id = admin.run_task(name, arguments, from_text=True, queue=queue or None, delay=wait)
    except InvalidArguments as error:
        return _show(request, admin, name, period, Draft(typed, error.fields, str(error)))
    except ArgumentError as error:
        return _show(request, admin, name, period, Draft(typed, {}, str(error)))
    return go_to(request, Links(request).job(job_id))


def _show(request: Request, admin: Admin, name: str, period: str, draft: Draft) -> Response:
    task = admin.task(name, period)
    return page(
        request,
        admin,
        "task.html",
        422 if draft.refusal else 200,
        task=task,
        chart=admin.chart(period, task=task.name),
        form=admin.task_form(task.name) if task.spec else None,
        draft=draft,
    )
