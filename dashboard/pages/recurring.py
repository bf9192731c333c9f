"""Schedules."""

from fastapi import APIRouter, Request, Response

from ..common.context import AdminDep, url
from ..common.sorting import SortedTable
from . import schedule_form
from .responses import action_result, fragment, list_page, page

router = APIRouter(prefix="/recurring")
router.include_router(schedule_form.router)


@router.get("")
def schedule_list(
    request: Request, admin: AdminDep, q: str = "", cursor: str | None = None, sort: str = ""
) -> Response:
    found = admin.recurring(q, cursor=cursor, sort=sort)
    order = sort.strip().lower() or "name"
    table = SortedTable(found.items, order.removeprefix("-"), order.startswith("-"))
    return list_page(
        request,
        "recurring.html",
        found.items,
        found=found,
        table=table,
        search_text=q.strip(),
        every=1,
    )


@router.get("/{schedule_id:int}")
def schedule_page(request: Request, admin: AdminDep, schedule_id: int) -> Response:
    return page(request, "schedule.html", schedule=admin.schedule(schedule_id), every=1)


@router.post("/{schedule_id:int}/trigger")
def trigger(request: Request, admin: AdminDep, schedule_id: int) -> Response:
    job_id = admin.trigger_recurring(schedule_id)
    back = url(request, "/recurring")
    return fragment(request, "results/enqueued.html", "Triggered", back, job_id=job_id)


@router.post("/{schedule_id:int}/pause")
def pause(request: Request, admin: AdminDep, schedule_id: int) -> Response:
    changed = admin.pause_recurring(schedule_id)
    name = admin.schedule(schedule_id).name
    done, unchanged = f"Paused {name}.", f"{name} was already paused."
    return action_result(request, url(request, "/recurring"), changed, done, unchanged)


@router.post("/{schedule_id:int}/resume")
def resume(request: Request, admin: AdminDep, schedule_id: int) -> Response:
    changed = admin.resume_recurring(schedule_id)
    name = admin.schedule(schedule_id).name
    done, unchanged = f"Resumed {name}.", f"{name} was not paused."
    return action_result(request, url(request, "/recurring"), changed, done, unchanged)


@router.post("/{schedule_id:int}/remove")
def remove(request: Request, admin: AdminDep, schedule_id: int) -> Response:
    name = admin.schedule(schedule_id).name
    admin.remove_recurring(schedule_id)
    return action_result(request, url(request, "/recurring"), True, f"Removed {name}.")
