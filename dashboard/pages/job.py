"""One job's page, with its runs and its live stack."""

from itertools import accumulate
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Form, Request, Response

from stoker.admin.views.jobs import JobInfo
from stoker.errors import NotFound
from stoker.values.states import FINISHED, State

from ..common.context import AdminDep, url
from ..common.rendering import is_partial, render
from .links import Links
from .responses import fragment, page, redirect
from .workflow import draw

router = APIRouter()

_STACK_WAIT = 1.5
_THINNEST_SPAN = 0.01


class Span(NamedTuple):
    """A wait, a run or a silence in the timeline's bar, with its start and width in percent."""

    outcome: str
    seconds: float
    start: float
    width: float


@router.get("/jobs/{job_id:int}")
def job_page(request: Request, admin: AdminDep, job_id: int, seen: str = "") -> Response:
    try:
        job = admin.job(job_id)
    except NotFound as error:
        return render(request, "job/missing.html", 404, message=str(error), job_id=job_id)
    running = job.state == State.PROCESSING
    lines = 0 if running else sum(run.log_lines for run in job.runs)
    version = f"{job.state}-{job.run}-{lines}"
    # The result and the log can be large, so a poll from a page that has them leaves them out.
    unchanged = is_partial(request) and seen == version and not running
    may_have_relatives = job.parents or job.children or job.batch_id or job.steps
    return page(
        request,
        "job.html",
        job=job,
        version=version,
        unchanged=unchanged,
        log=admin.log(job_id, job.runs[-1].number) if job.runs and not unchanged else None,
        stack=admin.stack(job_id) if running else None,
        spans=_spans(job),
        picture=draw(admin.workflow(job_id)) if may_have_relatives else None,
        every=2 if job.state in FINISHED else 1,
        poll_url=url(request, f"/jobs/{job_id}", seen=version),
    )


@router.get("/jobs/{job_id:int}/runs/{number:int}")
def run_page(request: Request, admin: AdminDep, job_id: int, number: int) -> Response:
    run = next((run for run in admin.job(job_id).runs if run.number == number), None)
    if run is None:
        raise NotFound(f"Job {job_id} has no record of run {number}.")
    title, back = f"Run {run.ordinal} of job {job_id}", Links(request).job(job_id)
    log = admin.log(job_id, number)
    return fragment(request, "job/run.html", title, back, run=run, log=log)


@router.post("/jobs/{job_id:int}/stack")
def show_stack(
    request: Request, admin: AdminDep, job_id: int, stay: Annotated[bool, Form()] = False
) -> Response:
    admin.request_stack(job_id)
    admin.stack(job_id, wait=_STACK_WAIT)
    if stay and is_partial(request):
        return Response(status_code=204)
    return redirect(request, Links(request).job(job_id))


def _spans(job: JobInfo) -> list[Span]:
    lengths = []
    previous_end = job.created_at
    for run in job.runs:
        lengths.append(("idle", max((run.started_at - previous_end).total_seconds(), 0)))
        lengths.append((run.outcome, run.duration))
        previous_end = run.finished_at or job.now
        if run.silent_since:
            lengths.append(("silent", max((previous_end - run.silent_since).total_seconds(), 0)))
    if job.runs and job.state not in (*FINISHED, State.PROCESSING):
        lengths.append(("idle", max((job.now - previous_end).total_seconds(), 0)))
    total = sum(seconds for _, seconds in lengths) or 1
    # A run of a millisecond after a wait of an hour must still be visible.
    shares = [max(seconds / total, _THINNEST_SPAN) for _, seconds in lengths]
    widths = [100 * share / sum(shares) for share in shares]
    places = zip(lengths, accumulate(widths, initial=0.0), widths, strict=False)
    return [Span(*length, round(start, 2), round(width, 2)) for length, start, width in places]
