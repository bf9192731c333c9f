"""Finding and reading jobs."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, cast

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from stoker.admin.context import PAGE_SIZE
from stoker.admin.facade.words import Direction
from stoker.admin.search.parser import listing
from stoker.admin.views.failures import FailureGroup
from stoker.admin.views.jobs import JobInfo, JobPage, RunLog, Stack, Suggestion
from stoker.admin.views.steps import StepPage
from stoker.errors import NotFound

from ..common.context import AdminDep
from .models import Cursor, Limit, ListName, Search

router = APIRouter(tags=["jobs"])

Order = Annotated[
    str | None,
    Query(description="asc for the earliest first, or desc. The default suits the list."),
]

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
    order: Order = None,
) -> JobPage:
    """Follow `next` until it is null: a search that runs out of time gives a short page."""
    return admin.jobs(listing(state), q, cursor=cursor, limit=limit, order=cast(Direction, order))


@router.get("/counts")
def count_jobs(admin: AdminDep) -> dict[str, int]:
    """By state. Scheduled includes the retries."""
    return admin.counts()


@router.get("/jobs/export", response_class=JsonLines)
def export_jobs(admin: AdminDep, state: ListName = None, q: Search = "") -> JsonLines:
    """Every match, as one JSON object on each line."""
    lines = admin.export(q, listing(state))

    def chunks() -> Iterator[str]:
        # Starlette fetches each chunk on a thread, which is too slow to do for each line.
        while chunk := "".join(islice(lines, _LINES_PER_CHUNK)):
            yield chunk

    saved_as = f'attachment; filename="jobs-{listing(state)}.jsonl"'
    return JsonLines(chunks(), headers={"Content-Disposition": saved_as})


@router.get("/suggestions")
def complete_search(admin: AdminDep, q: Search = "") -> list[Suggestion]:
    return admin.suggest(q)


@router.get("/failures")
def group_failures(
    admin: AdminDep,
    state: Annotated[str, Query(description="failed or retries")] = "failed",
    limit: Limit = PAGE_SIZE,
) -> list[FailureGroup]:
    """The largest causes, each split into `parts` by its masked messages."""
    return admin.failure_groups(listing(state), limit=limit, catch_up=False)


@router.get("/jobs/{job_id}")
def read_job(admin: AdminDep, job_id: int) -> JobInfo:
    return admin.job(job_id)


@router.get("/jobs/{job_id}/steps")
def list_steps(
    admin: AdminDep,
    job_id: int,
    name: Annotated[str | None, Query(description="Only this step, with its whole value.")] = None,
    cursor: Cursor = None,
    limit: Limit = PAGE_SIZE,
) -> StepPage:
    """All the job's steps and waits, oldest first, and then its early signals."""
    return admin.steps(job_id, name=name, cursor=cursor, limit=limit)


@router.get("/jobs/{job_id}/log")
def read_log(admin: AdminDep, job_id: int, run: int | None = None, after: int = 0) -> RunLog:
    """The lines numbered above `after`, by default of the latest run."""
    return admin.log(job_id, run, after=after)


@router.post("/jobs/{job_id}/stack")
def request_stack(admin: AdminDep, job_id: int) -> Stack:
    """Ask a running job's server where its code is."""
    return admin.request_stack(job_id)


@router.get("/jobs/{job_id}/stack")
def read_stack(
    admin: AdminDep, job_id: int, wait: Annotated[float, Query(ge=0, le=_LONGEST_WAIT)] = 0
) -> Stack:
    """The latest request, after waiting up to `wait` seconds for its answer."""
    if stack := admin.stack(job_id, wait=wait):
        return stack
    raise NotFound(f"Nobody has asked for the stack of job {job_id}. POST here to do so.")
