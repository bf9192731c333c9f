"""The overview and the queues."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from stoker.admin.views.stats import Period
from stoker.errors import NotFound
from stoker.values.command_hints import command
from stoker.values.text import queue_name

from ..common.context import AdminDep, url
from .periods import with_period
from .responses import action_result, page

router = APIRouter()


@router.get("/")
def overview(request: Request, admin: AdminDep) -> Response:
    def show(period: Period) -> Response:
        problems, headline, chart = admin.attention(), admin.headline(), admin.chart(period)
        doctor = command("doctor", admin.settings.url)
        return page(
            request,
            "overview.html",
            problems=problems,
            headline=headline,
            chart=chart,
            doctor=doctor,
        )

    return with_period(request, Period.MINUTES, show)


@router.get("/queues")
def queue_list(request: Request, admin: AdminDep) -> Response:
    return page(request, "queues.html", queues=admin.queues())


@router.get("/queues/{slug}")
def queue_page(request: Request, admin: AdminDep, slug: str, name: str = "") -> Response:
    name = queue_name(name or slug)

    def show(period: Period) -> Response:
        queue = next((queue for queue in admin.queues() if queue.name == name), None)
        if queue is None:
            raise NotFound(f"There is no queue {name}.")
        return page(request, "queue.html", queue=queue, chart=admin.chart(period, queue=name))

    return with_period(request, Period.MINUTES, show)


@router.post("/queues/pause")
def pause_queue(request: Request, admin: AdminDep, name: Annotated[str, Form()]) -> Response:
    changed = admin.pause_queue(name)
    done = f"Paused queue {name}. Its running jobs finish, and no more start."
    unchanged = f"Queue {name} was already paused."
    return action_result(request, url(request, "/queues"), changed, done, unchanged)


@router.post("/queues/resume")
def resume_queue(request: Request, admin: AdminDep, name: Annotated[str, Form()]) -> Response:
    changed = admin.resume_queue(name)
    done, unchanged = f"Resumed queue {name}.", f"Queue {name} was not paused."
    return action_result(request, url(request, "/queues"), changed, done, unchanged)
