"""Lists of jobs, and the search box's suggestions."""

from fastapi import APIRouter, Request, Response

from stoker.admin.views.jobs import Listing
from stoker.errors import ArgumentError, NotFound

from ..common.context import AdminDep
from ..common.rendering import render
from .links import Links
from .responses import page, redirect

router = APIRouter()

_GROUPED = (Listing.FAILED, Listing.RETRIES)


@router.get("/jobs")
def every_job(request: Request, q: str = "") -> Response:
    return redirect(request, Links(request).jobs(Listing.ALL, q))


@router.get("/jobs/{name}")
def job_list(
    request: Request, admin: AdminDep, name: str, q: str = "", cursor: str | None = None
) -> Response:
    listing, query = _listing(name), q.strip()
    try:
        found = admin.jobs(listing, query, cursor=cursor, tracebacks=listing in _GROUPED)
    except ArgumentError as error:
        context = {"listing": listing, "query": query, "message": str(error), "every": 0}
        return page(request, "bad_search.html", 422, **context)
    grouped = found.listing in _GROUPED and not query and not cursor
    return page(
        request,
        "jobs.html",
        listing=found.listing,
        query=query,
        found=found,
        groups=admin.failure_groups(found.listing) if grouped else [],
        queues=admin.queues() if found.listing == Listing.ENQUEUED else [],
        every=1 if found.listing == Listing.PROCESSING else 2,
    )


@router.get("/suggestions")
def suggestions(request: Request, admin: AdminDep, q: str = "") -> Response:
    return render(request, "parts/suggestions.html", suggestions=admin.suggest(q))


def _listing(name: str) -> Listing:
    try:
        return Listing(name.strip().lower())
    except ValueError:
        raise NotFound(f"There is no job or list called {name}.") from None
