"""All the steps of a job, and the dialog that sends it a signal."""

from functools import partial

from fastapi import APIRouter, Request, Response

from stoker.admin.views.steps import StepPage
from stoker.errors import ArgumentError, StokerError

from ..common.context import AdminDep
from ..common.rendering import is_partial
from .forms import SubmittedDep
from .links import Links
from .responses import action_result, fragment, list_page

router = APIRouter()

_PAGE_SIZE = 100


@router.get("/jobs/{job_id:int}/steps")
def steps_page(
    request: Request, admin: AdminDep, job_id: int, name: str = "", cursor: str | None = None
) -> Response:
    name, message = name.strip(), ""
    try:
        found = admin.steps(job_id, name=name or None, cursor=cursor, limit=_PAGE_SIZE)
    except ArgumentError as error:
        found, message = StepPage([], None), str(error)
    context = {"job": admin.job(job_id), "found": found, "name": name, "message": message}
    # A step that is asked for by name comes with its whole value, which may be large.
    return list_page(request, "job/all_steps.html", found.items, every=0 if name else 2, **context)


@router.post("/jobs/{job_id:int}/signal")
def send_signal(request: Request, admin: AdminDep, job_id: int, sent: SubmittedDep) -> Response:
    back = Links(request).job(job_id)
    ask = partial(fragment, request, "results/signal.html", "Send a signal", back, job_id=job_id)
    if "value" not in sent.values:
        return ask(submitted=sent, error="")
    name = sent.text("name") or ""
    try:
        woke = admin.signal(job_id, name, sent.values["value"], from_text=True)
    except StokerError as error:
        # A script shows the error in the dialog, which is still open.
        if is_partial(request):
            raise
        return ask(submitted=sent, error=str(error))
    outcome = "It goes on now." if woke else "It was not waiting for it just now."
    return action_result(request, back, True, f'Job #{job_id} has the signal "{name}". {outcome}')
