"""Running a task from the form on its page, and running a job again with other arguments."""

from functools import partial

from fastapi import APIRouter, Request, Response

from stoker.admin import Admin
from stoker.admin.views.forms import JobForm
from stoker.admin.views.stats import Period
from stoker.errors import ArgumentError
from stoker.values.actions import Target
from stoker.values.states import State, parse_enum
from stoker.values.text import queue_name
from stoker.values.times import seconds

from ..common.context import AdminDep
from .forms import Checks, Submitted, SubmittedDep, optional
from .links import Links
from .responses import page, redirect
from .tasks import task_response

router = APIRouter()

_RUN_OPTIONS: Checks = {
    "queue": optional(queue_name),
    "delay": optional(partial(seconds, what="The delay", signed=True)),
}


@router.post("/tasks/{slug}")
def run(
    request: Request,
    admin: AdminDep,
    slug: str,
    sent: SubmittedDep,
    name: str = "",
    period: Period = Period.HOUR,
) -> Response:
    form = admin.task_form(name or slug)
    try:
        queue, delay = sent.text("queue"), sent.text("delay")
        arguments = sent.arguments(form)
        job_id = admin.run_task(form.task, arguments, from_text=True, queue=queue, delay=delay)
    except ArgumentError as error:
        refused = sent.refused(error, form, _RUN_OPTIONS)
        return task_response(request, admin, form.task, period, 422, submitted=refused)
    return redirect(request, Links(request).job(job_id))


@router.get("/jobs/{job_id:int}/arguments")
def arguments_page(request: Request, admin: AdminDep, job_id: int) -> Response:
    return _arguments_page(request, admin, admin.job_form(job_id), Submitted(), 200)


@router.post("/jobs/{job_id:int}/arguments")
def correct(request: Request, admin: AdminDep, job_id: int, sent: SubmittedDep) -> Response:
    form = admin.job_form(job_id)
    try:
        run_seen = sent.text("run") or ""
        if not (run_seen.isascii() and run_seen.isdigit() and len(run_seen) < 10):
            raise ArgumentError("The form does not say which run it showed. Open it again.")
        seen = Target(job_id, parse_enum(State, sent.text("state"), "state"), int(run_seen))
        result = admin.requeue([seen], args=sent.arguments(form.arguments), from_text=True)
        for skipped in result.skipped:
            raise ArgumentError(skipped.reason)
    except ArgumentError as error:
        return _arguments_page(request, admin, form, sent.refused(error, form.arguments), 422)
    return redirect(request, Links(request).job(job_id))


def _arguments_page(
    request: Request, admin: Admin, form: JobForm, submitted: Submitted, status: int
) -> Response:
    context = {
        "job": admin.job(form.id),
        "consequences": admin.preview("requeue", [Target(form.id, form.state, form.run)]),
        "form": form,
        "submitted": submitted,
    }
    return page(request, "job_arguments.html", status, every=0, **context)
