"""Running a task from the form on its page."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from stoker.admin.context import InvalidArguments
from stoker.errors import ArgumentError
from stoker.values.times import seconds

from ..common.context import AdminDep
from .links import Links
from .responses import redirect
from .tasks import task_response

router = APIRouter(prefix="/tasks")

_ARGUMENT = "arg."


@dataclass(frozen=True, slots=True)
class SubmittedForm:
    """The Run form as it was sent, and what is wrong with it."""

    values: dict[str, str] = field(default_factory=dict)
    field_errors: dict[str, str] = field(default_factory=dict)
    error: str = ""


async def _form_values(request: Request) -> dict[str, str]:
    # Browsers send a line break as CRLF, which is not what was typed.
    form = await request.form()
    return {name: str(value).replace("\r\n", "\n") for name, value in form.items()}


@router.post("/{slug}")
def run(
    request: Request,
    admin: AdminDep,
    slug: str,
    values: Annotated[dict[str, str], Depends(_form_values)],
    name: str = "",
    period: str = "hour",
) -> Response:
    name = name or slug
    arguments = {
        key.removeprefix(_ARGUMENT): text
        for key, text in values.items()
        if key.startswith(_ARGUMENT)
    }
    queue, delay = values.get("queue", "").strip(), values.get("delay", "").strip()
    try:
        wait = seconds(delay, "The delay") if delay else None
        job_id = admin.run_task(name, arguments, from_text=True, queue=queue or None, delay=wait)
    except ArgumentError as error:
        field_errors = error.fields if isinstance(error, InvalidArguments) else {}
        submitted = SubmittedForm(values, field_errors, str(error))
        return task_response(request, admin, name, period, 422, submitted=submitted)
    return redirect(request, Links(request).job(job_id))
