"""Enqueueing jobs and reading their outcomes. Only these routes are open to an enqueuer token."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request
from pydantic import BaseModel, ConfigDict, Field, StrictFloat, StrictInt

from stoker.admin.enqueuing import (
    MAX_JOBS,
    MAX_OUTCOMES,
    Enqueued,
    Enqueuing,
    NamedCall,
    Outcome,
    RunOptions,
)
from stoker.errors import ArgumentError
from stoker.serialization.meta import MAX_BYTES as MAX_META_BYTES
from stoker.values.actions import Actor

from ..common.context import USER_KEY, admin_of
from .arguments import ExactArguments, ExactBody
from .models import ANY_CASE, DURATION, REFUSED, Body, Call

#: Where a request's scope holds its `EnqueuerToken`. Such a request has no user.
TOKEN_KEY = "stoker.enqueuer"

router = APIRouter(tags=["enqueue"])

_Ids = Annotated[
    str, Query(description=f"Up to {MAX_OUTCOMES}, with commas between them.", examples=["12,13"])
]


class NewJob(Call):
    delay: StrictFloat | str | None = Field(None, description=DURATION)
    at: str | None = Field(None, description="A time with its zone, such as 2027-01-31T14:00Z.")
    unique: StrictInt | str | None = Field(
        None, description="If a job of this task holds the key, that job is returned."
    )
    unique_until: Annotated[Literal["started", "finished"] | None, ANY_CASE] = None
    debounce: StrictFloat | str | None = Field(
        None, description=f"With `unique`: replace the waiting job, and push it back. {DURATION}"
    )
    debounce_max: StrictFloat | str | None = Field(None, description="Default: 10 times debounce.")
    expires: StrictFloat | str | None = Field(
        None, description="Delete it unless it starts in this many seconds, 5m, or by this time."
    )
    meta: dict[str, Any] | None = Field(None, description=f"Up to {MAX_META_BYTES:,} bytes.")
    after: StrictInt | list[StrictInt] | None = Field(None, description="The jobs to wait for.")
    when: Annotated[Literal["succeeded", "failed", "finished"] | None, ANY_CASE] = None
    timeout: StrictFloat | str | None = Field(None, description=DURATION)
    retries: StrictInt | None = None

    def call(self, task: str, args: Any) -> NamedCall:
        options = {name: getattr(self, name) for name in RunOptions.__annotations__}
        return NamedCall(task, args or {}, options, self.from_text)


class NewJobOfTask(NewJob):
    task: str


class NewJobs(Body):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"jobs": [{"task": "TASK", "args": {}, "unique": "KEY"}]}]}
    )

    jobs: list[NewJobOfTask] = Field(description=f"At most {MAX_JOBS:,}.")


class EnqueuedJobs(BaseModel):
    jobs: list[Enqueued] = Field(description="In the order of the request.")


async def _enqueuing(request: Request) -> Enqueuing:
    token = request.scope.get(TOKEN_KEY)
    actor = Actor((token or request.scope[USER_KEY]).name, "api")
    return Enqueuing(admin_of(request).acting_as(actor), token.key if token else None)


_EnqueuingDep = Annotated[Enqueuing, Depends(_enqueuing)]


@router.post("/tasks/{name:path}/run", responses=REFUSED)
def run_task(
    enqueuing: _EnqueuingDep, name: str, args: ExactArguments, body: NewJob | None = None
) -> Enqueued:
    """Enqueue one job. `duplicate` says that an existing job held the `unique` key."""
    return enqueuing.enqueue((body or NewJob.model_validate({})).call(name, args))


@router.post("/jobs", responses=REFUSED)
def enqueue_jobs(enqueuing: _EnqueuingDep, exact: ExactBody, body: NewJobs) -> EnqueuedJobs:
    """Enqueue many jobs in one transaction. If one is refused, none is stored."""
    given = zip(body.jobs, exact["jobs"], strict=True)
    calls = [job.call(job.task, as_sent.get("args")) for job, as_sent in given]
    return EnqueuedJobs(jobs=enqueuing.enqueue_many(calls))


@router.get("/jobs/{job_id}/outcome")
def read_outcome(enqueuing: _EnqueuingDep, job_id: int) -> Outcome:
    """An enqueuer token finds only the jobs that it enqueued."""
    return enqueuing.outcome(job_id)


@router.get("/outcomes")
def read_outcomes(enqueuing: _EnqueuingDep, ids: _Ids) -> list[Outcome]:
    """Jobs that are not found are left out."""
    listed = ids.replace(",", " ").split()
    if not all(each.isdecimal() and len(each) < 20 for each in listed):
        raise ArgumentError("ids takes the ids of jobs with commas between them, such as 12,13.")
    return enqueuing.outcomes(list(map(int, listed)))
