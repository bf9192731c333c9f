"""Finding, reading, requeueing and deleting jobs."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from stoker.admin.context import PAGE_SIZE
from stoker.admin.search.parser import listing
from stoker.admin.views import jobs as views
from stoker.errors import NotFound
from stoker.values.actions import Target

from ..common.context import AdminDep
from .models import Confirmation, Cursor, Limit, ListName, Proposal, Search, Selection

router = APIRouter(tags=["jobs"])

_LONGEST_WAIT = 5
_LINES_PER_CHUNK = 100


class JsonLines(StreamingResponse):
    media_type = "application/x-ndjson"


@router.get("/jobs")
def list_jobs(
    admin: AdminDep,
    state: ListName = None,
    q: Search = "",
    cursor: Cursor = None,
    limit: Limit = PAGE_SIZE,
) -> views.JobPage:
    """Follow `next` until it is null: a search that runs out of time gives a short page."""
    return admin.jobs(state, q, cursor=cursor, limit=limit)


@router.get("/counts")
def count_jobs(admin: AdminDep) -> dict[str, int]:
    """By state. Scheduled includes the retries."""
    return admin.counts()


@router.get("/jobs/export", response_class=JsonLines)
def export_jobs(admin: AdminDep, state: ListName = None, q: Search = "") -> JsonLines:
    """Every match, as one JSON object on each line."""
    lines = admin.export(q, state)

    def chunks() -> Iterator[str]:
        # Starlette fetches each chunk on a thread, which is too slow to do for each line.
        while chunk := "".join(islice(lines, _LINES_PER_CHUNK)):
            yield chunk

    saved_as = f'attachment; filename="jobs-{listing(state)}.jsonl"'
    return JsonLines(chunks(), headers={"Content-Disposition": saved_as})


@router.get("/suggestions")
def complete_search(admin: AdminDep, q: Search = "") -> list[views.Suggestion]:
    return admin.suggest(q)


@router.get("/failures")
def group_failures(
    admin: AdminDep,
    state: Annotated[str, Query(description="failed or retries")] = "failed",
    limit: Limit = PAGE_SIZE,
) -> list[views.FailureGroup]:
    return admin.failure_groups(state, limit=limit)


@router.post("/jobs/requeue")
def requeue_jobs(admin: AdminDep, body: Selection) -> views.ActionReport:
    return views.ActionReport.of(admin.requeue(_targets(body), body.state))


@router.post("/jobs/delete")
def delete_jobs(admin: AdminDep, body: Selection) -> views.ActionReport:
    return views.ActionReport.of(admin.delete(_targets(body), body.state))


@router.get("/jobs/{job_id}")
def read_job(admin: AdminDep, job_id: int) -> views.JobInfo:
    return admin.job(job_id)


@router.get("/jobs/{job_id}/log")
def read_log(admin: AdminDep, job_id: int, run: int | None = None, after: int = 0) -> views.RunLog:
    """The lines numbered above `after`, by default of the latest run."""
    return admin.log(job_id, run, after=after)


@router.post("/jobs/{job_id}/stack")
def request_stack(admin: AdminDep, job_id: int) -> views.Stack:
    """Ask a running job's server where its code is."""
    return admin.request_stack(job_id)


@router.get("/jobs/{job_id}/stack")
def read_stack(
    admin: AdminDep, job_id: int, wait: Annotated[float, Query(ge=0, le=_LONGEST_WAIT)] = 0
) -> views.Stack:
    """The latest request, after waiting up to `wait` seconds for its answer."""
    if stack := admin.stack(job_id, wait=wait):
        return stack
    raise NotFound(f"Nobody has asked for the stack of job {job_id}. POST here to do so.")


@router.post("/operations")
def propose_operation(admin: AdminDep, body: Proposal) -> views.Operation:
    """Record and count the jobs that match now. Nothing changes until it is confirmed."""
    return admin.propose(body.action, body.q, body.state)


@router.post("/operations/{operation_id}/confirm")
def confirm_operation(
    admin: AdminDep, operation_id: int, body: Confirmation | None = None
) -> views.Operation:
    operation = admin.confirm(operation_id, spread=body.spread if body else 0)
    admin.finish_in_background(operation_id)
    return operation


@router.get("/operations/{operation_id}")
def read_operation(admin: AdminDep, operation_id: int) -> views.Operation:
    return admin.operation(operation_id)


def _targets(body: Selection) -> list[Target]:
    return [Target(job_id, run=body.runs.get(job_id)) for job_id in body.ids]
