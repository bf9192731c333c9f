"""Adding and editing a schedule."""

import hashlib
import time
from dataclasses import replace
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response

from stoker.admin.schedule_edits import NameInUse
from stoker.admin.views.schedules import ScheduleForm, ScheduleInfo
from stoker.errors import ArgumentError, ConfigurationError, StokerError
from stoker.scheduling import timezones
from stoker.scheduling.ambiguity import AmbiguousCron
from stoker.scheduling.cron import Cron
from stoker.scheduling.cron_days import parse_days
from stoker.scheduling.recurrence import Recurrence
from stoker.scheduling.schedule import TIMING_OPTIONS, ScheduleOptions
from stoker.serialization.job_spec import checked_priority
from stoker.values.task_spec import time_limit, whole_number
from stoker.values.text import checked_name, queue_name
from stoker.values.times import to_datetime

from ..common.context import AdminDep, url
from .forms import Checks, Submitted, SubmittedDep, as_number, optional
from .links import Links
from .responses import fragment, page, redirect

router = APIRouter()

_OPTIONS = tuple(ScheduleOptions.__annotations__)
_UNITS = {"d": 86400, "h": 3600, "m": 60}
_TIMES_PREVIEWED = 3


@router.get("/new")
def new_page(request: Request, admin: AdminDep, task: str = "") -> Response:
    return _form_page(request, admin.schedule_form(task=task), Submitted(), 200)


@router.get("/{schedule_id:int}/edit")
def edit_page(request: Request, admin: AdminDep, schedule_id: int) -> Response:
    return _form_page(request, admin.schedule_form(schedule_id), Submitted(), 200)


@router.get("/preview")
def preview(request: Request) -> Response:
    shown = _preview(Submitted(dict(request.query_params)))
    back = url(request, "/recurring")
    return fragment(request, "parts/schedule_preview.html", "Next times", back, preview=shown)


@router.post("/new")
def add(request: Request, admin: AdminDep, sent: SubmittedDep) -> Response:
    form = admin.schedule_form(task=sent.text("task"))
    if _has_another_task(sent):
        return _form_page(request, form, sent.shown_again(form.arguments), 200)
    checks: Checks = {
        "name": partial(checked_name, what="The name"),
        "task": _chosen,
        **_checks(sent),
    }
    try:
        added = admin.add_recurring(
            sent.values.get("name", ""),
            _chosen(sent.values.get("task", "")),
            kwargs=sent.arguments(form.arguments),
            from_text=True,
            replace=False,
            **_options(sent),
        )
    except (ArgumentError, ConfigurationError) as error:
        refused = _refused(sent, error, form, checks)
        if isinstance(error, NameInUse):
            refused = replace(refused, error="", errors=refused.errors | {"name": str(error)})
        return _form_page(request, form, refused, 422)
    return redirect(request, Links(request).schedule(added.id))


@router.post("/{schedule_id:int}/edit")
def edit(request: Request, admin: AdminDep, schedule_id: int, sent: SubmittedDep) -> Response:
    form = admin.schedule_form(schedule_id, sent.text("task"))
    try:
        if sent.text("version") != _version(form.schedule):
            raise ArgumentError(
                "Someone changed this schedule after you opened it. "
                "Open it again to see that, or save once more to overwrite it."
            )
        if _has_another_task(sent):
            return _form_page(request, form, sent.shown_again(form.arguments), 200)
        arguments = sent.arguments(form.arguments)
        admin.edit_recurring(
            schedule_id, task=sent.text("task"), kwargs=arguments, from_text=True, **_options(sent)
        )
    except (ArgumentError, ConfigurationError) as error:
        is_current = sent.text("version") == _version(form.schedule)
        refused = _refused(sent, error, form, _checks(sent) if is_current else None)
        return _form_page(request, form, refused, 422)
    return redirect(request, Links(request).schedule(schedule_id))


def _refused(
    sent: Submitted, error: StokerError, form: ScheduleForm, checks: Checks | None
) -> Submitted:
    refused = sent.refused(error, form.arguments, checks)
    if not isinstance(error, AmbiguousCron):
        return refused
    # The preview spells out the readings.
    field = "cron" if "?" in (_rule(sent).cron or "") else "days"
    return replace(refused, error="", errors=refused.errors | {field: "Choose a reading below."})


def _rule(sent: Submitted) -> Recurrence:
    options = _options(sent)
    return Recurrence.of(**{name: options.get(name) for name in TIMING_OPTIONS})


def _preview(sent: Submitted) -> dict[str, object]:
    """What the typed rule means. It is empty for an invalid one, which may be half typed."""
    try:
        rule, now = _rule(sent), time.time()
    except ConfigurationError:
        return {}
    upcoming = rule.upcoming(rule.next_after(now), _TIMES_PREVIEWED) if rule.cron else []
    return {
        "ambiguity": rule.ambiguity(now),
        "description": rule.describe(),
        "times": [to_datetime(at).astimezone(timezones.zone(rule.timezone)) for at in upcoming],
    }


def _has_another_task(sent: Submitted) -> bool:
    """Whether the form showed the arguments of another task than the one that is now chosen."""
    return sent.text("task") not in (None, sent.text("shown_task"))


def _chosen(task: str) -> str:
    if not task:
        raise ArgumentError("Choose a task.")
    return task


def _options(sent: Submitted) -> dict[str, Any]:
    options: dict[str, Any] = {name: sent.text(name) for name in _OPTIONS if name in sent.values}
    if options.get("every"):
        options.pop("days", None)
    return options | {
        name: as_number(options[name]) for name in ("priority", "retries") if options.get(name)
    }


def _checks(sent: Submitted) -> Checks:
    def cron(text: str) -> None:
        if "cron" in sent.values and bool(text) == bool(sent.text("every")):
            raise ArgumentError("Give either a cron expression or an interval.")
        optional(Cron)(text)

    return {
        "cron": cron,
        "days": optional(parse_days),
        "every": optional(lambda text: Recurrence.of(every=text)),
        "timezone": optional(timezones.zone),
        "queue": optional(queue_name),
        "priority": optional(lambda text: checked_priority(as_number(text))),
        "retries": optional(lambda text: whole_number(as_number(text), "retries")),
        "timeout": optional(time_limit),
    }


def _as_typed(schedule: ScheduleInfo | None) -> dict[str, str]:
    if schedule is None:
        return {}
    values = {name: getattr(schedule, name) for name in ("task", *_OPTIONS)}
    values |= {name: _duration(values[name]) for name in ("every", "timeout") if values[name]}
    return {name: "" if value is None else str(value) for name, value in values.items()}


def _duration(seconds: float) -> str:
    """Unlike the durations that pages show, it is not rounded."""
    whole = (f"{seconds // size:.0f}{unit}" for unit, size in _UNITS.items() if not seconds % size)
    return next(whole, f"{seconds:f}".rstrip("0").rstrip(".") + "s")


def _version(schedule: ScheduleInfo | None) -> str:
    shown = repr((_as_typed(schedule), schedule and schedule.args))
    return hashlib.sha256(shown.encode()).hexdigest()[:16]


def _form_page(request: Request, form: ScheduleForm, sent: Submitted, status: int) -> Response:
    chosen = {"task": form.arguments.task} if form.arguments else {}
    submitted = replace(sent, values=_as_typed(form.schedule) | chosen | sent.values)
    return page(
        request,
        "schedule_form.html",
        status,
        form=form,
        submitted=submitted,
        preview=_preview(submitted),
        task_changed=status == 200 and bool(sent.values),
        version=_version(form.schedule),
        zones=timezones.names(),
        every=0,
    )
