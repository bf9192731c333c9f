"""Tasks: their figures, and pausing them."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from stoker.admin import Admin
from stoker.admin.views.stats import Period

from ..common.context import AdminDep
from .links import Links
from .periods import with_period
from .responses import action_result, page

router = APIRouter(prefix="/tasks")


@router.get("")
def task_list(request: Request, admin: AdminDep) -> Response:
    def show(period: Period) -> Response:
        return page(request, "tasks.html", tasks=admin.tasks(period), period=period)

    return with_period(request, Period.DAY, show)


@router.get("/{slug}")
def task_page(request: Request, admin: AdminDep, slug: str, name: str = "") -> Response:
    return with_period(request, Period.HOUR, partial(task_response, request, admin, name or slug))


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


def task_response(
    request: Request, admin: Admin, name: str, period: Period, status: int = 200, **context: object
) -> Response:
    task = admin.task(name, period)
    chart = admin.chart(period, task=task.name)
    form = admin.task_form(task.name) if task.spec else None
    return page(request, "task.html", status, task=task, chart=chart, form=form, **context)
