"""The reference of the JSON API, made from its OpenAPI document."""

from fastapi import APIRouter, Request, Response

from stoker.values.command_hints import command

from ..auth.origin import public_origin
from ..common.context import settings_of, url
from ..common.openapi import Reference
from .responses import page

router = APIRouter()


@router.get("/api-reference")
def api_reference(request: Request) -> Response:
    return page(
        request,
        "api_reference.html",
        every=0,
        reference=Reference(request.app.openapi()),
        address=public_origin(request) + url(request, ""),
        access=request.app.state.auth_kind,
        create_token=command("tokens create NAME --role viewer", settings_of(request).url),
    )
