"""Telling the dashboard's public prefix from the path within it."""

from __future__ import annotations

from fastapi.routing import iter_route_contexts
from starlette.types import ASGIApp, Receive, Scope, Send


class Prefix:
    """Leaves `root_path` as the public prefix, and `path` as that prefix plus a route's path."""

    def __init__(self, app: ASGIApp, public: str) -> None:
        self._app = app
        self._public = public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            root = self._public or scope.get("root_path", "").rstrip("/")
            path = root + (self._within(scope).rstrip("/") or "/")
            scope = {**scope, "root_path": root, "path": path}
        await self._app(scope, receive, send)

    def _within(self, scope: Scope) -> str:
        path: str = scope["path"]
        if root := scope.get("root_path", "").rstrip("/"):
            # A host with FastAPI(root_path=...) has a prefix that the path may not carry.
            mount = root.removeprefix(scope.get("app_root_path", "").rstrip("/"))
            return path.removeprefix(root if _under(path, root) else mount)
        if not self._public or not _under(path, self._public):
            return path
        # Under the prefix /jobs, /jobs/failed comes from a proxy that strips it, and /jobs/queues
        # from one that does not.
        routes = iter_route_contexts(scope["app"].routes)
        sections = {_section(route.path or "/") for route in routes}
        rest = path.removeprefix(self._public)
        if _section(path) in sections and not (rest and _section(rest) in sections):
            return path
        return rest


def _under(path: str, prefix: str) -> bool:
    return f"{path}/".startswith(f"{prefix}/")


def _section(path: str) -> str:
    return path.split("/")[1]
