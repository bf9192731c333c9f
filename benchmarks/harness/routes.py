"""Every GET route of the dashboard, for a database that `sample_data.shop` has filled."""

from typing import NamedTuple

from sqlalchemy import text

from benchmarks.harness.deployment import Deployment
from stoker.admin.context import PAGE_SIZE
from stoker.admin.search import cursors

_LISTS = {
    "all": "true",
    "enqueued": "state = 'enqueued'",
    "scheduled": "state = 'scheduled'",
    "retries": "state = 'scheduled' AND cause IS NOT NULL",
    "awaiting": "state = 'awaiting'",
    "succeeded": "state = 'succeeded'",
    "failed": "state = 'failed'",
    "deleted": "state = 'deleted'",
}
_NEWEST_FIRST = ("all", "succeeded", "failed", "deleted")
_SHARED = """
    /jobs/10 /jobs/4 /jobs/5 /jobs/8 /queues /servers /recurring /recurring/1 /batches /batches/1
    /tasks /tasks/charge /alerts /audit /audit?q=job:4 /audit/1 /servers/1
"""
_PAGES = """
    / /?period=week /queues/mail /jobs/failed?q=task:charge /jobs/enqueued?q=queue:mail
    /jobs/failed?sort=time /jobs/all?sort=id /queues?sort=-depth /jobs/4/arguments
"""
_OTHERS = """
    /suggestions?q=task: /api/suggestions?q=task: /api/counts /api/overview /api/attention
    /api/chart?period=week /api/failures /metrics /healthz
"""


class Route(NamedTuple):
    #: The label in the report. Unlike the URL, it does not depend on the size of the database.
    name: str
    url: str
    #: Whether to request it the way an open page does when it refreshes itself.
    poll: bool = False

    @property
    def headers(self) -> dict[str, str]:
        return {"HX-Request": "true"} if self.poll else {}


def all_routes(deployment: Deployment) -> list[Route]:
    lists = ["processing", *_LISTS]
    pages = [*_PAGES.split(), *(f"/jobs/{name}" for name in lists), *_SHARED.split()]
    others = [
        *(f"/api/jobs?state={name}" for name in lists),
        *(f"/api{path}" for path in _SHARED.split()),
        *_OTHERS.split(),
    ]
    routes = [Route(path, path) for path in (*pages, *others)]
    routes += [Route(f"{path} (poll)", path, poll=True) for path in pages]
    for name in _LISTS:
        cursor = _last_page(deployment, name)
        for path, joiner in ((f"/jobs/{name}", "?"), (f"/api/jobs?state={name}", "&")):
            routes.append(Route(f"{path} (last page)", f"{path}{joiner}cursor={cursor}"))
    return sorted(routes)


def _last_page(deployment: Deployment, name: str) -> str:
    """Build the cursor of a list's last full page, without paging through the list."""
    key = {"all": ["id"], "enqueued": ["rank", "due_at", "id"]}.get(name, ["listed_at", "id"])
    from_the_end = ", ".join(
        column if name in _NEWEST_FIRST else f"{column} DESC" for column in key
    )
    query = f"SELECT {', '.join(key)} FROM stoker_jobs WHERE {_LISTS[name]} ORDER BY {from_the_end}"
    with deployment.app.database.read() as tx:
        cursor = cursors.encode(*tx.execute(text(f"{query} LIMIT 1 OFFSET {PAGE_SIZE}")).one())
    page = deployment.admin.jobs(name, cursor=cursor)
    if len(page.items) != PAGE_SIZE or page.next:
        raise RuntimeError(f"The list {name} is no longer in the order of {', '.join(key)}.")
    return cursor
