"""Error responses: JSON under /api, and a page elsewhere."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from stoker.admin.context import InvalidArguments
from stoker.errors import ArgumentError, NotFound, SignalRefused, StokerError, StorageError
from stoker.values.text import clean, trim

from .context import current_user, is_api
from .rendering import render

MAX_BODY_BYTES = 4 * 2**20
TOO_LARGE = f"The request's body is over the limit of {MAX_BODY_BYTES // 2**20} MiB."
UNAVAILABLE = "The dashboard cannot use its database at the moment."
NOT_FOUND = "There is nothing at this address."
_MESSAGES = {"Not Found": NOT_FOUND, "Content Too Large": TOO_LARGE}


class ErrorBody(BaseModel):
    detail: str


OPENAPI_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorBody, "description": meaning}
    for status, meaning in {
        400: "The body cannot be read",
        401: "Not signed in",
        403: "The role does not allow it, or it is a write from another site",
        404: "No such record",
        413: TOO_LARGE,
        422: "The input cannot be accepted",
        503: "The database cannot be used",
    }.items()
}


def error_response(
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


def response_for(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            message = _MESSAGES.get(str(error.detail), str(error.detail))
            return error_response(request, error.status_code, message, error.headers)
        case RequestValidationError():
            return error_response(
                request, 422, " ".join(map(_validation_message, error.errors()[:5]))
            )
        case InvalidArguments() if is_api(request):
            return JSONResponse({"detail": str(error), "fields": error.fields}, 422)
        case NotFound():
            return error_response(request, 404, str(error))
        case SignalRefused():
            return error_response(request, 409, str(error))
        case StorageError():
            # The message names the database, so anonymous visitors get a general one.
            trusted = current_user(request) or request.state.has_link_token
            return error_response(request, 503, str(error) if trusted else UNAVAILABLE)
    return error_response(request, 422, str(error))


def handle_errors(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, StokerError):
        app.add_exception_handler(kind, response_for)


async def refuse_unstorable_text(request: Request) -> None:
    """Refuse NUL and lone surrogates with a clear message, before the database fails on them."""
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
                # The text is not quoted, since it may be a secret.
                raise ArgumentError("Text cannot hold NUL or a lone surrogate.")
            case dict():
                pending += value.items()
            case list() | tuple():
                pending += value


def _validation_message(error: Mapping[str, Any]) -> str:
    """Describe a validation error without quoting the input, which may be a secret."""
    place = ".".join(map(str, error["loc"][1:] or error["loc"]))
    if error["type"] == "json_invalid":
        return f"The body is not valid JSON (at character {place})."
    if place == "body":
        return "The body must be a JSON object, sent with Content-Type: application/json."
    return f"{place}: {error['msg'].removeprefix('Value error, ').rstrip('.')}."
