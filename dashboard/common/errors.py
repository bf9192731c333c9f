"""Errors as replies: JSON under /api, and a page elsewhere."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from stoker.errors import ArgumentError, NotFound, StokerError, StorageError
from stoker.values.text import clean, trim

from .context import current_user, is_api
from .rendering import render

MAX_BODY_BYTES = 4 * 2**20
TOO_LARGE = f"The request's body is over the limit of {MAX_BODY_BYTES // 2**20} MiB."
UNAVAILABLE = "The dashboard cannot use its database at the moment."
NOTHING_HERE = "There is nothing at this address."
_PLAINER = {"Not Found": NOTHING_HERE, "Content Too Large": TOO_LARGE}


class Problem(BaseModel):
    detail: str


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": meaning}
    for status, meaning in {
        400: "The body cannot be read",
        401: "Not signed in",
        403: "A viewer's write, or one from another site",
        404: "No such record",
        413: TOO_LARGE,
        422: "The input cannot be accepted",
        503: "The database cannot be used",
    }.items()
}


def problem(
    request: Request, status: int, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    message = trim(message, 2000)
    response: Response
    if is_api(request):
        response = JSONResponse({"detail": message}, status)
    else:
        response = render(request, "error.html", status, status=status, message=message)
    response.headers.update(headers or {})
    if status == 503:
        response.headers["Retry-After"] = "5"
    return response


def explain(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            message = _PLAINER.get(str(error.detail), str(error.detail))
            return problem(request, error.status_code, message, error.headers)
        case RequestValidationError():
            return problem(request, 422, " ".join(map(_invalid, error.errors()[:5])))
        case NotFound():
            return problem(request, 404, str(error))
        case StorageError():
            # Its message names the database, which is no business of a stranger's.
            trusted = current_user(request) or request.state.knows_link
            return problem(request, 503, str(error) if trusted else UNAVAILABLE)
    return problem(request, 422, str(error))


def handle_errors(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, StokerError):
        app.add_exception_handler(kind, explain)


async def refuse_unstorable_text(request: Request) -> None:
    """NUL and lone surrogates would get as far as the database, which refuses them."""
    pending: list[object] = [request.scope["path"], *request.query_params.multi_items()]
    kind = request.headers.get("content-type", "").lower()
    if "json" in kind:
        with suppress(ValueError, RecursionError):
            pending.append(await request.json())
    elif "form" in kind:
        pending += (await request.form()).multi_items()
    while pending:
        match value := pending.pop():
            case str() if clean(value) != value:
                raise ArgumentError(f"Text cannot hold NUL or a lone surrogate: {trim(value, 80)}")
            case dict():
                pending += value.items()
            case list() | tuple():
                pending += value


def _invalid(error: Mapping[str, Any]) -> str:
    """Without the input itself, which may be a secret."""
    place = ".".join(map(str, error["loc"][1:] or error["loc"]))
    if error["type"] == "json_invalid":
        return f"The body is not valid JSON (at character {place})."
    if place == "body":
        return "The body must be a JSON object, sent with Content-Type: application/json."
    return f"{place}: {error['msg'].removeprefix('Value error, ').rstrip('.')}."
