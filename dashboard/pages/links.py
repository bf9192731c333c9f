"""The URLs of pages, for routes and templates."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from fastapi import Request

from stoker.admin.search.parser import build_query
from stoker.admin.views.jobs import Link, Listing
from stoker.admin.views.stats import Period

from ..common.context import route_path, url

_FITS_A_PATH = re.compile(r"\w[\w.-]*", re.ASCII)


@dataclass(frozen=True, slots=True)
class Links:
    request: Request

    def job(self, job_id: int | str) -> str:
        return url(self.request, f"/jobs/{job_id}")

    def steps(self, job_id: int, name: str | None = None) -> str:
        return url(self.request, f"/jobs/{job_id}/steps", name=name)

    def jobs(self, listing: str | None = None, query: str = "", **qualifiers: object) -> str:
        search = f"{query} {build_query(**qualifiers)}".strip()
        return url(self.request, f"/jobs/{listing or Listing.ALL}", q=search)

    def queue(self, name: str) -> str:
        return self._named("/queues", name, self.period)

    def task(self, name: str, period: str | None = None) -> str:
        return self._named("/tasks", name, period or self.period)

    @property
    def period(self) -> str | None:
        """The period that was chosen on this page, which links pass on to other charts."""
        typed = self.request.query_params.get("period", "").strip().lower()
        return typed if typed in list(Period) else None

    def server(self, server_id: int | str) -> str:
        return url(self.request, f"/servers/{server_id}")

    def batch(self, batch_id: int | str) -> str:
        return url(self.request, f"/batches/{batch_id}")

    def schedule(self, schedule_id: int | str) -> str:
        return url(self.request, f"/recurring/{schedule_id}")

    def to(self, link: Link) -> str:
        if link.kind == "search":
            return self.jobs(link.listing, link.target)
        found: str = getattr(self, link.kind)(link.target)
        return found

    def here(self, **changes: object) -> str:
        """The URL of this page, with some of its parameters changed."""
        path = quote(route_path(self.request))
        return url(self.request, path, **{**self.request.query_params, **changes})

    def _named(self, folder: str, name: str, period: str | None) -> str:
        # Browsers and proxies rewrite slashes and dots in a path, even when they are quoted.
        if _FITS_A_PATH.fullmatch(name):
            return url(self.request, f"{folder}/{name}", period=period)
        return url(self.request, f"{folder}/-", name=name, period=period)
