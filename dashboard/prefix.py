"""Splitting a request's path into the dashboard's public prefix and the route's path."""

from fastapi.routing import iter_route_contexts
from starlette.types import ASGIApp, Receive, Scope, Send


class PrefixMiddleware:
    """Sets `root_path` to the public prefix, and `path` to that prefix plus the route's path."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            public = scope["app"].state.admin.settings.public_path
            root = public or scope.get("root_path", "").rstrip("/")
            path = root + (_route_path(scope, public).rstrip("/") or "/")
            scope = {**scope, "root_path": root, "path": path}
        await self._app(scope, receive, send)


def _route_path(scope: Scope, public: str) -> str:
    path: str = scope["path"]
    if root := scope.get("root_path", "").rstrip("/"):
        # A host with FastAPI(root_path=...) has a prefix that the path may not carry.
        mount = root.removeprefix(scope.get("app_root_path", "").rstrip("/"))
        return path.removeprefix(root if _is_under(path, root) else mount)
    if not public or not _is_under(path, public):
        return path
    # A prefix can be named like a page. With the prefix /jobs, the path /jobs/failed comes from
    # a proxy that strips the prefix, and /jobs/queues from one that does not.
    routes = iter_route_contexts(scope["app"].routes)
    segments = {_first_segment(route.path or "/") for route in routes}
    rest = path.removeprefix(public)
    if _first_segment(path) in segments and not (rest and _first_segment(rest) in segments):
        return path
    return rest


def _is_under(path: str, prefix: str) -> bool:
    return f"{path}/".startswith(f"{prefix}/")


def _first_segment(path: str) -> str:
    return path.split("/")[1]
