"""What each way of getting in provides."""

from __future__ import annotations

from abc import ABC, abstractmethod

from fastapi import APIRouter, Request, Response

from stoker.values.users import User

from ..common.context import is_api
from ..common.errors import problem
from ..common.rendering import render

SIGN_OUT = "/logout"


class Door(ABC):
    #: What a stranger may reach in order to sign in or out.
    open_routes = APIRouter()
    #: What a refused script is told.
    advice: str
    #: The page for a refused person.
    template: str

    @abstractmethod
    async def identify(self, request: Request) -> User | None: ...

    async def page_context(self, request: Request) -> dict[str, object]:
        return {}

    async def refuse(self, request: Request, status: int = 401, **context: object) -> Response:
        if is_api(request):
            return problem(request, status, self.advice)
        context = await self.page_context(request) | context
        return render(request, self.template, status, **context)
