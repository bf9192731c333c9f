"""The dashboard as a Django view: `path("jobs/", dashboard_urls())`."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from asgiref.sync import async_to_sync, sync_to_async
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.core.handlers.asgi import ASGIRequest
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.urls import NoReverseMatch, include, re_path, reverse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.debug import sensitive_post_parameters

from stoker.dashboard.mounting import check_mount
from stoker.django.project_app import app
from stoker.values.users import User

if TYPE_CHECKING:
    from stoker.dashboard.bridge import Reply, Visit

Verdict = User | HttpResponseBase | None
Authorize = Callable[[Any], Verdict | Awaitable[Verdict]]


def staff(request: HttpRequest) -> User | None:
    """The default `authorize`: superusers are operators, and other staff are viewers."""
    user = request.user
    if not (user.is_active and getattr(user, "is_staff", False)):
        return None
    may_act = getattr(user, "is_superuser", False)
    return User(user.get_username(), "operator" if may_act else "viewer")


def dashboard_urls(*, authorize: Authorize = staff) -> tuple[Any, str | None, str | None]:
    """`authorize(request)` gets Django's request, and lets someone in by returning a `User`."""
    check_mount(authorize, extra="django")

    # The dashboard itself refuses anonymous visitors, and actions that come from other sites.
    @csrf_exempt
    @login_not_required
    @sensitive_post_parameters()
    def dashboard(request: HttpRequest, /, stoker_path: str = "", **_: Any) -> HttpResponseBase:
        from stoker.dashboard import bridge

        mount = request.META.get("SCRIPT_NAME", "").rstrip("/") + request.path_info
        headers = {name.lower(): value for name, value in request.headers.items()}
        visit = bridge.Visit(
            method=request.method or "GET",
            scheme=request.scheme or "http",
            root=mount.removesuffix(stoker_path).rstrip("/"),
            path="/" + stoker_path.lstrip("/"),
            query=request.GET.urlencode(),
            headers=headers | {"host": request.get_host()},
            body=request.read(bridge.BODY_BYTES),
        )

        verdict, convert = partial(_verdict, authorize, request, visit), partial(_response, request)
        response: HttpResponseBase = bridge.respond(app, visit, verdict, convert)
        return response

    # On SQLite, a request's transaction may hold the write lock that the dashboard needs.
    for alias in settings.DATABASES:
        dashboard = transaction.non_atomic_requests(alias)(dashboard)
    routes = [
        re_path(r"^\Z", dashboard, name="dashboard"),
        re_path(r"^(?P<stoker_path>[\s\S]+)\Z", dashboard, name="dashboard"),
    ]
    return include((routes, "stoker"))


def _verdict(authorize: Authorize, request: HttpRequest, visit: Visit) -> Any:
    call = async_to_sync(authorize) if inspect.iscoroutinefunction(authorize) else authorize
    if (verdict := call(request)) or not hasattr(request, "user"):
        return verdict
    if request.user.is_authenticated:
        raise PermissionDenied("Your account may not open the job dashboard.")
    from django.contrib.auth.views import redirect_to_login  # It imports models.

    try:
        login_url = reverse("admin:login")
    except NoReverseMatch:
        login_url = settings.LOGIN_URL
    return redirect_to_login(visit.full_path, login_url)


def _response(request: HttpRequest, reply: Reply) -> HttpResponseBase:
    response: HttpResponseBase
    if isinstance(reply.body, bytes):
        response = HttpResponse(reply.body, status=reply.status)
    else:
        # Under ASGI, Django would read a plain iterator to its end before it sent any of it.
        chunks = _fetched_on_thread(reply.body) if isinstance(request, ASGIRequest) else reply.body
        response = StreamingHttpResponse(chunks, status=reply.status)
    del response["Content-Type"]
    for name, value in reply.headers:
        if name.lower() == "set-cookie":
            response.cookies.load(value)
        else:
            response[name] = value
    if "Location" in response:
        # Django's test client, and some middleware, expect this of every redirect.
        vars(response)["url"] = response["Location"]
    return response


async def _fetched_on_thread(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    while (chunk := await sync_to_async(lambda: next(chunks, None))()) is not None:
        yield chunk
