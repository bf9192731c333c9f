"""The interface that each way of authenticating implements."""

from abc import ABC, abstractmethod

from fastapi import APIRouter, Request, Response

from stoker.values.users import User

from ..common.context import is_api, route_path
from ..common.errors import error_response
from ..common.rendering import render
from . import return_page

SIGN_OUT = "/logout"
READ_METHODS = ("GET", "HEAD", "OPTIONS")


class AuthBackend(ABC):
    #: The routes that need no user, for signing in and out.
    public_routes = APIRouter()
    #: The name of this way of authenticating: "sign-in", "local" or "hosted".
    kind: str
    #: The page for a refused browser.
    template: str

    @abstractmethod
    async def identify(self, request: Request) -> User | None: ...

    @abstractmethod
    def api_message(self, request: Request) -> str:
        """What a refused API request is told."""

    def takes_enqueuer_token(self, request: Request) -> bool:
        return True

    async def page_context(self, request: Request) -> dict[str, object]:
        return {}

    async def refuse(self, request: Request, status: int = 401, **context: object) -> Response:
        if is_api(request):
            return error_response(request, status, self.api_message(request))
        is_action = (
            request.method not in READ_METHODS and route_path(request) != return_page.SIGN_IN
        )
        common = {"action_refused": is_action, "next": return_page.path_of(request)}
        context = common | await self.page_context(request) | context
        return render(request, self.template, status, **context)


def bearer_token(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""
