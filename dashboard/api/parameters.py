"""Refusing query parameters that a route would ignore."""

from fastapi import Request
from fastapi.routing import APIRoute

from stoker.errors import ArgumentError
from stoker.redaction.redactor import DEFAULT_REDACTOR
from stoker.values.text import trim


async def refuse_ignored(request: Request) -> None:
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
