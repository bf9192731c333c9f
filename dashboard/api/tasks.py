"""Tasks, and the schedules that run them."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import ConfigDict, Field, StrictBool, StrictInt

from stoker.admin.context import PAGE_SIZE
from stoker.admin.views.forms import TaskForm
from stoker.admin.views.schedules import ScheduleInfo, SchedulePage
from stoker.admin.views.stats import Period, TaskInfo

from ..common.context import AdminDep
from .arguments import ExactArguments
from .models import REFUSED, Call, Changed, Created, Cursor, Limit, NewSchedule, PeriodName

router = APIRouter()

_DAYS = "both or either. It is required if `cron` sets both of its day fields."
_Sort = Annotated[str, Query(description="name, task or next. A - before it reverses the order.")]


class ScheduleToAdd(NewSchedule):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "NAME", "task": "TASK", "cron": "0 3 * * *"}]}
    )

    days: str | None = Field(None, description=_DAYS)
    replace: StrictBool = Field(True, description="If false, a name that is in use is refused.")


class ScheduleChanges(Call):
    """What is left out stays as it is, and null gives an option its default. `args` are merged."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"every": "1h"}]})

    task: str | None = None
    cron: str | None = None
    days: str | None = Field(None, description=_DAYS)
    every: float | str | None = None
    timezone: str | None = None
    retries: StrictInt | None = None
    timeout: float | str | None = None
    overlap: str | None = None
    missed: str | None = None


@router.get("/tasks", tags=["tasks"])
def list_tasks(admin: AdminDep, period: PeriodName = Period.DAY) -> list[TaskInfo]:
    return admin.tasks(period)


@router.get("/forms/{name:path}", tags=["tasks"])
def read_task_form(admin: AdminDep, name: str) -> TaskForm:
    return admin.task_form(name)


@router.post("/tasks/{name:path}/pause", tags=["tasks"])
def pause_task(admin: AdminDep, name: str) -> Changed:
    return Changed(changed=admin.pause_task(name))


@router.post("/tasks/{name:path}/resume", tags=["tasks"])
def resume_task(admin: AdminDep, name: str) -> Changed:
    return Changed(changed=admin.resume_task(name))


@router.get("/tasks/{name:path}", tags=["tasks"])
def read_task(admin: AdminDep, name: str, period: PeriodName = Period.DAY) -> TaskInfo:
    return admin.task(name, period)


@router.get("/recurring", tags=["recurring"])
def list_schedules(
    admin: AdminDep,
    q: str = "",
    cursor: Cursor = None,
    limit: Limit = PAGE_SIZE,
    sort: _Sort = "name",
) -> SchedulePage:
    """`q` is text in the schedule's name or its task's name."""
    return admin.recurring(q, cursor=cursor, limit=limit, sort=sort)


@router.post("/recurring", tags=["recurring"], responses=REFUSED)
def add_schedule(admin: AdminDep, args: ExactArguments, body: ScheduleToAdd) -> ScheduleInfo:
    """Add or replace a schedule without declaring it in code. Give `cron` or `every`."""
    return admin.add_recurring(kwargs=args, **body.model_dump(exclude={"args"}))


@router.post("/recurring/{schedule:path}/trigger", tags=["recurring"])
def trigger_schedule(admin: AdminDep, schedule: str) -> Created:
    """Enqueue one extra run now."""
    return Created(id=admin.trigger_recurring(schedule))


@router.post("/recurring/{schedule:path}/pause", tags=["recurring"])
def pause_schedule(admin: AdminDep, schedule: str) -> Changed:
    return Changed(changed=admin.pause_recurring(schedule))


@router.post("/recurring/{schedule:path}/resume", tags=["recurring"])
def resume_schedule(admin: AdminDep, schedule: str) -> Changed:
    return Changed(changed=admin.resume_recurring(schedule))


@router.get("/recurring/{schedule:path}", tags=["recurring"])
def read_schedule(admin: AdminDep, schedule: str) -> ScheduleInfo:
    """By name or id."""
    return admin.schedule(schedule)


@router.patch("/recurring/{schedule:path}", tags=["recurring"], responses=REFUSED)
def edit_schedule(
    admin: AdminDep, schedule: str, args: ExactArguments, body: ScheduleChanges
) -> ScheduleInfo:
    """Change a schedule that is not declared in code."""
    changes = body.model_dump(exclude={"args"}, exclude_unset=True)
    return admin.edit_recurring(schedule, kwargs=args, **changes)


@router.delete("/recurring/{schedule:path}", tags=["recurring"])
def remove_schedule(admin: AdminDep, schedule: str) -> Changed:
    admin.remove_recurring(schedule)
    return Changed(changed=True)
