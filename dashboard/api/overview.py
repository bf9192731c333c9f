"""The overview and the queues."""

from fastapi import APIRouter

from stoker.admin.views.problems import Problem
from stoker.admin.views.stats import Chart, Headline, Period, QueueInfo

from ..common.context import AdminDep
from .models import PeriodName, QueueChanged

router = APIRouter()


@router.get("/overview", tags=["overview"])
def read_overview(admin: AdminDep) -> Headline:
    return admin.headline()


@router.get("/attention", tags=["overview"])
def list_problems(admin: AdminDep) -> list[Problem]:
    """Everything that is wrong now, the most urgent first, and then any hints."""
    return admin.attention()


@router.get("/chart", tags=["overview"])
def read_chart(
    admin: AdminDep,
    period: PeriodName = Period.HOUR,
    queue: str | None = None,
    task: str | None = None,
) -> Chart:
    return admin.chart(period, queue=queue, task=task)


@router.get("/queues", tags=["queues"])
def list_queues(admin: AdminDep) -> list[QueueInfo]:
    return admin.queues()


@router.post("/queues/{name:path}/pause", tags=["queues"])
def pause_queue(admin: AdminDep, name: str) -> QueueChanged:
    return QueueChanged(changed=admin.pause_queue(name), note=admin.queue_doubt(name))


@router.post("/queues/{name:path}/resume", tags=["queues"])
def resume_queue(admin: AdminDep, name: str) -> QueueChanged:
    changed = admin.resume_queue(name)
    return QueueChanged(changed=changed, note="" if changed else admin.queue_doubt(name))
