"""The interface that each way of authenticating implements."""

from abc import ABC, abstractmethod

from fastapi import APIRouter, Request, Response

from stoker.values.users import User

from ..common.context import is_api
from ..common.errors import error_response
from ..common.rendering import render

SIGN_OUT = "/logout"


class AuthBackend(ABC):
    #: The routes that need no user, for signing in and out.
    public_routes = APIRouter()
    #: The message for a refused API request.
    api_message: str
    #: The page for a refused browser.
    template: str

    @abstractmethod
    async def identify(self, request: Request) -> User | None: ...

    async def page_context(self, request: Request) -> dict[str, object]:
        return {}

    async def refuse(self, request: Request, status: int = 401, **context: object) -> Response:
        if is_api(request):
            return error_response(request, status, self.api_message)
        context = await self.page_context(request) | context
        return render(request, self.template, status, **context)
