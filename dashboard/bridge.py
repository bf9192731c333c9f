"""Answering a request that a Django or Flask view has received, with a2wsgi running the app.

Those frameworks import this module at their first such request, because FastAPI is slow to load.
"""

import asyncio
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from io import BytesIO
from typing import Any, TypeVar
from urllib.parse import quote
from weakref import WeakKeyDictionary

from a2wsgi import ASGIMiddleware
from fastapi import Request
from starlette.concurrency import run_in_threadpool

from stoker.admin.auth.sign_in import token_user
from stoker.client.client import Client
from stoker.errors import StorageError
from stoker.storage.database import Database
from stoker.values.command_hints import command
from stoker.values.users import User

from .app import Dashboard, build_mounted
from .auth.backend import bearer_token
from .auth.hosted import HostedBackend
from .common import assets, monitoring
from .common.context import database_of, settings_of
from .common.errors import MAX_BODY_BYTES
from .green_threads import confine_event_loops

HostResponse = TypeVar("HostResponse")

#: Read this much of a body. One byte over the limit is enough for the dashboard to refuse it.
BODY_BYTES = MAX_BODY_BYTES + 1


@dataclass(frozen=True, slots=True)
class Visit:
    method: str
    scheme: str
    #: Where the dashboard is mounted, and the path below that. Neither is percent-encoded.
    root: str
    path: str
    #: Percent-encoded.
    query: str
    #: By lower-case name.
    headers: Mapping[str, str]
    body: bytes

    @property
    def full_path(self) -> str:
        return quote(self.root + self.path) + (f"?{self.query}" if self.query else "")

    @property
    def may_need_no_user(self) -> bool:
        has_token = self.headers.get("authorization", "").lower().startswith("bearer ")
        return has_token or self.path.startswith((assets.PREFIX, monitoring.HEALTH_PATH))

    @property
    def can_return_from_login(self) -> bool:
        """A script, a live update and a posted form cannot: each needs the dashboard's 401."""
        is_page = self.method in ("GET", "HEAD") and "hx-request" not in self.headers
        return is_page and self.path.split("/")[1] not in ("api", "metrics")


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: list[tuple[str, str]]
    #: An export comes in chunks, because it may be larger than memory.
    body: bytes | Iterator[bytes]


def respond(
    app: Client,
    visit: Visit,
    authorize: Callable[[], User | HostResponse | None],
    convert: Callable[[Reply], HostResponse],
) -> HostResponse:
    """`authorize` runs on the caller's thread. It may refuse with a response of its own."""
    if visit.may_need_no_user and (reply := _ask(app, visit, None)).status != 401:
        return convert(reply)
    verdict: Any = authorize()
    if status := getattr(verdict, "status_code", None):
        if visit.can_return_from_login or not _leads_to_login(status, visit):
            return verdict  # type: ignore[no-any-return]
        verdict = None
    return convert(_ask(app, visit, verdict))


def _leads_to_login(status: int, visit: Visit) -> bool:
    return 300 <= status < 400 or (status == 401 and "hx-request" in visit.headers)


class _Backend(HostedBackend):
    """The host has already run its `authorize`. Scripts, which have no session, send a token."""

    # The API reference then explains tokens.
    kind = "sign-in"

    def __init__(self) -> None:
        super().__init__(_verdict)

    def api_message(self, request: Request) -> str:
        words, url = "tokens create NAME --role viewer", settings_of(request).url
        return (
            "Sign in to the application that hosts this dashboard, or send a token in the header "
            "Authorization: Bearer <token>. "
            f"Create one with: {command(words, url, name_app=False, name_database=False)}"
        )

    async def identify(self, request: Request) -> User | None:
        user = await super().identify(request)
        if user is None and (token := bearer_token(request)):
            return await run_in_threadpool(token_user, database_of(request), token)
        return user


async def _verdict(request: Request) -> Any:
    return request.scope["wsgi_environ"]["stoker.verdict"]


_dashboards: WeakKeyDictionary[Client, Dashboard] = WeakKeyDictionary()
_building = threading.Lock()


def _dashboard_of(app: Client) -> Dashboard:
    app.producer.warn_if_default()
    confine_event_loops()
    if app not in _dashboards and app.settings.auto_migrate:
        # In a new project this may be the app's first use. If it fails, the pages say why.
        with suppress(StorageError), closing(Database(app.settings.url, migrate=True)) as database:
            database.prepare()
    with _building:
        if app not in _dashboards:
            _dashboards[app] = build_mounted(app, _Backend())
        return _dashboards[app]


async def _run_dashboard(scope: Any, receive: Any, send: Any) -> None:
    environ = scope["wsgi_environ"]
    environ["stoker.task"] = asyncio.current_task()
    await environ["stoker.dashboard"](scope, receive, send)


#: One for the process, since each has a thread that never ends. It starts that again after a fork.
_adapter: Callable[[Any, Any], Iterable[bytes]] = ASGIMiddleware(_run_dashboard)


def _ask(app: Client, visit: Visit, verdict: object) -> Reply:
    environ = _environ(visit) | {"stoker.dashboard": _dashboard_of(app), "stoker.verdict": verdict}
    started: list[Any] = []
    body = _exchange(environ, lambda *arguments: started.extend(arguments))
    next(body)
    status, headers = int(started[0].split()[0]), started[1]
    is_stream = status == 200 and "content-length" not in dict(headers)
    return Reply(status, headers, body if is_stream else b"".join(body))


def _exchange(environ: dict[str, Any], start_response: Callable[..., None]) -> Iterator[bytes]:
    """It first yields an empty chunk, once the response has started. The host may then close it."""
    try:
        chunks = iter(_adapter(environ, start_response))
        yield from (b"", next(chunks))
        yield from chunks
        # The adapter may drop an exception, which the host must report.
        environ["stoker.task"].result()
    except GeneratorExit:
        # The visitor has left, and the adapter would leave the export waiting for ever.
        task = environ["stoker.task"]
        task.get_loop().call_soon_threadsafe(task.cancel)
        raise


def _environ(visit: Visit) -> dict[str, Any]:
    """A new one, because the host's has a body that was read, or under ASGI is no valid WSGI."""
    headers = {f"HTTP_{name.upper().replace('-', '_')}": v for name, v in visit.headers.items()}
    return headers | {
        "REQUEST_METHOD": visit.method,
        "SCRIPT_NAME": visit.root.encode().decode("latin-1"),
        "PATH_INFO": visit.path.encode().decode("latin-1"),
        "QUERY_STRING": visit.query,
        "SERVER_NAME": "",
        "SERVER_PORT": 0,
        "CONTENT_TYPE": visit.headers.get("content-type", ""),
        "CONTENT_LENGTH": str(len(visit.body)),
        "wsgi.url_scheme": visit.scheme,
        "wsgi.input": BytesIO(visit.body),
    }
