"""Lists of jobs, and the search box's suggestions."""

from fastapi import APIRouter, Request, Response

from stoker.admin import Admin
from stoker.admin.facade.words import Direction
from stoker.admin.search.parser import QUALIFIERS, listing
from stoker.admin.search.planner import common_lists
from stoker.admin.search.terms import terms
from stoker.admin.views.failures import FailureGroup
from stoker.admin.views.jobs import JobPage, Listing
from stoker.errors import ArgumentError, NotFound

from ..common.context import AdminDep
from ..common.rendering import render
from ..common.sorting import SortedTable
from .links import Links
from .responses import page, redirect

router = APIRouter()

_GROUPED = (Listing.FAILED, Listing.RETRIES)


@router.get("/jobs")
def every_job(request: Request, q: str = "") -> Response:
    return redirect(request, Links(request).jobs(Listing.ALL, q))


@router.get("/jobs/{name}")
def job_list(
    request: Request,
    admin: AdminDep,
    name: str,
    q: str = "",
    cursor: str | None = None,
    sort: str = "",
) -> Response:
    opened, query = _listing(name), q.strip()
    try:
        if _names_another_list(opened, query):
            return redirect(request, Links(request).jobs(Listing.ALL, query))
        found = admin.jobs(
            opened, query, cursor=cursor, tracebacks=opened in _GROUPED, order=_order(sort)
        )
    except ArgumentError as error:
        context = {"listing": opened, "query": query, "message": str(error), "every": 0}
        return page(request, "bad_search.html", 422, opened=opened, **context)
    return page(
        request,
        "jobs.html",
        opened=opened,
        listing=found.listing,
        query=query,
        found=found,
        table=_table(found),
        groups=[] if cursor else _groups(admin, found.listing, query),
        queues=admin.queues() if found.listing == Listing.ENQUEUED else [],
        every=1 if found.listing == Listing.PROCESSING else 2,
    )


@router.get("/suggestions")
def suggestions(request: Request, admin: AdminDep, q: str = "") -> Response:
    return render(request, "parts/suggestions.html", suggestions=admin.suggest(q))


def _names_another_list(opened: Listing, query: str) -> bool:
    """Whoever types state:failed in another list wants failed jobs, and not "No matches"."""
    named = [term.value for term in terms(query, QUALIFIERS) if term.name == "state"]
    return any(not common_lists(opened, [listing(each, "state:")]) for each in named)


def _groups(admin: Admin, shown: Listing, query: str) -> list[FailureGroup]:
    """Every cause, or the one whose link was followed."""
    if shown not in _GROUPED or (query and " cause:" not in query):
        return []
    # A page never waits for the write lock. The dashboard's background thread catches up.
    groups = admin.failure_groups(shown, catch_up=False)
    return [each for each in groups if not query or f"{query} ".startswith(f"{each.query} ")]


def _order(sort: str) -> Direction | None:
    """A list has one column to sort by. An age grows as its time goes back."""
    if not (sort := sort.strip().lower()):
        return None
    column = sort.removeprefix("-")
    if column not in ("id", "time", "age"):
        raise ArgumentError(f"sort must be one of id, time, age; not {column!r}.")
    return "desc" if sort.startswith("-") != (column == "age") else "asc"


def _table(found: JobPage) -> SortedTable:
    column, descending = found.sort.removeprefix("-"), found.sort.startswith("-")
    if column == "id" and found.listing != Listing.ALL:
        return SortedTable(found.items, "id", descending)
    if found.listing in (Listing.PROCESSING, Listing.ENQUEUED):
        return SortedTable(found.items, "age", not descending)
    return SortedTable(found.items, "time", descending)


def _listing(name: str) -> Listing:
    try:
        return Listing(name.strip().lower())
    except ValueError:
        raise NotFound(f"There is no job or list called {name}.") from None
