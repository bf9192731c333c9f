"""The API's parameters and request bodies, and the few responses that `Admin` does not define."""

from typing import Annotated, Any

from fastapi import Query, Request
from fastapi.routing import APIRoute
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, StrictInt

from stoker.admin.context import MAX_PAGE_SIZE
from stoker.admin.views.stats import Period
from stoker.errors import ArgumentError
from stoker.redaction.redactor import DEFAULT_REDACTOR
from stoker.values.text import trim

LISTS = "A state, retries or all, in any letter case."
DURATION = "Seconds, or text such as 5m."
ANY_CASE = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)

ListName = Annotated[str | None, Query(description=LISTS, examples=["failed"])]
Search = Annotated[str, Query(description="A search.", examples=["task:send_email since:2h"])]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)]
PeriodName = Annotated[Period, ANY_CASE]


class Body(BaseModel):
    # Ignoring a misspelt field, such as "status" for "state", would widen an action.
    model_config = ConfigDict(extra="forbid")


class Call(Body):
    args: dict[str, Any] = {}
    from_text: StrictBool = Field(False, description="Read strings as if typed in a form.")
    queue: str | None = None
    priority: StrictInt | None = None


class NewSchedule(Call):
    name: str
    task: str
    cron: str | None = None
    every: float | str | None = Field(None, description=DURATION)
    timezone: str | None = None
    retries: StrictInt | None = None
    timeout: float | str | None = Field(None, description=DURATION)
    overlap: str = Field("skip", description="skip or allow")
    missed: str = Field("once", description="once, skip or all")


class Changed(BaseModel):
    changed: bool


class QueueChanged(Changed):
    note: str = Field(description="A warning if nothing uses the queue: its name may be mistyped.")


class Created(BaseModel):
    id: int = Field(description="The new job's id.")


class Refusal(BaseModel):
    detail: str
    fields: dict[str, str] = Field({}, description="What is wrong with each argument, by name.")


REFUSED: dict[int | str, dict[str, Any]] = {
    422: {"model": Refusal, "description": "The input cannot be accepted"}
}


async def refuse_ignored_parameters(request: Request) -> None:
    """Ignoring a misspelt or misplaced filter would make an action change more jobs than meant."""
    route: APIRoute = request.scope["route"]
    taken = [field.alias for field in route.dependant.query_params]
    for name in request.query_params:
        # Allow cache busting, and a credential that the host's `authorize` may read.
        if name == "_" or DEFAULT_REDACTOR.is_secret_name(name):
            continue
        if name not in taken:
            instead = "Its input belongs in the JSON body." if route.body_field else ""
            raise ArgumentError(
                f"This route has no query parameter {trim(name, 40)!r}. "
                + (instead or f"It takes {', '.join(taken) or 'none'}.")
            )
        if len(request.query_params.getlist(name)) > 1:
            raise ArgumentError(f"The query parameter {name!r} can be given only once.")
