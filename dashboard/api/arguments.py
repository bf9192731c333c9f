"""A task's arguments in a request's body."""

from typing import Annotated, Any

from fastapi import Depends, Request

from stoker.errors import ArgumentError
from stoker.serialization import exact_json


async def _exact_body(request: Request) -> Any:
    """Read it again: FastAPI has made floats of its numbers, and one may be for a Decimal."""
    try:
        return exact_json.loads(await request.body() or "{}")
    except ArgumentError as error:
        raise ArgumentError(f"The body {error}.") from None


#: The body's model still declares and checks it.
ExactBody = Annotated[Any, Depends(_exact_body)]


async def _exact_arguments(body: ExactBody) -> Any:
    return body.get("args") if isinstance(body, dict) else None


#: The body's `args`, or None.
ExactArguments = Annotated[Any, Depends(_exact_arguments)]
