"""Times the dashboard over real HTTP, with a small and a full database."""

import math
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

import httpx2

from benchmarks.harness import sample_data
from benchmarks.harness.backends import DATABASES
from benchmarks.harness.deployment import Deployment, fresh_deployment
from benchmarks.harness.interfaces import Http
from benchmarks.harness.processes import cpu_seconds
from benchmarks.harness.report import Cell, Table
from benchmarks.harness.routes import Route, all_routes
from benchmarks.harness.runner import Runner, matches, progress
from benchmarks.harness.timing import time_call, wait_until

SMALL = 1_000
#: Servers listen only on this queue, so that they do not run the sample jobs.
_LIVE = "live"
#: The page in each of ten open tabs, and the seconds between its polls.
_TABS = {"/jobs/processing": 1} | dict.fromkeys(
    (
        *("/", "/jobs/enqueued", "/jobs/failed", "/jobs/succeeded", "/jobs/retries"),
        *("/jobs/10", "/queues", "/servers", "/tasks"),
    ),
    2,
)
#: The `tabs` scenario drains this many times `--jobs`, so that the drain spans several polls.
_TAB_DRAINS = 3


def run(runner: Runner) -> None:
    sizes = runner.sizes
    for database in runner.databases:
        with fresh_deployment(
            runner, database, 2 * sizes.rounds * _TAB_DRAINS * sizes.jobs
        ) as deployment:
            progress(f"Filling {database} with {sizes.backlog:,} jobs")
            sample_data.shop(deployment, sizes.backlog)
            for name in runner.chosen(_SCENARIOS):
                progress(f"{name} on {database}")
                with runner.reporting_failure(f"{name} on {database}"):
                    _SCENARIOS[name](runner, database, deployment)


def _lists(runner: Runner, database: str, full: Deployment) -> None:
    rows: list[list[Cell]] = []
    ratios, slowest = {}, {}
    with ExitStack() as stack:
        small = stack.enter_context(fresh_deployment(runner, database))
        sample_data.shop(small, SMALL)
        clients = [
            stack.enter_context(_dashboard_with_activity(deployment))
            for deployment in (small, full)
        ]
        for routes in zip(all_routes(small), all_routes(full), strict=True):
            name = routes[0].name
            if not matches(name.split()[0], runner.paths):
                continue
            with runner.reporting_failure(f"{name} on {database}"):
                pairs = list(zip(clients, routes, strict=True))
                samples = [[_get(*pair) for pair in pairs] for _ in range(runner.sizes.samples + 1)]
                # The first sample is dropped, because it compiles templates and statements.
                few, many = zip(*samples[1:], strict=True)
                ratios[name], slowest[name] = _p95(many) / _p95(few), _p95(many)
                medians = map(statistics.median, (few, many))
                rows.append([name, *medians, _p95(few), _p95(many), ratios[name]])
    title, large = DATABASES[database], f"{runner.sizes.backlog:,}"
    columns = ["GET", *(f"{p} at {n}" for p in ("p50", "p95") for n in (f"{SMALL:,}", large))]
    runner.report.show(Table(f"Pages on {title}, ms", [*columns, "p95 ratio"], rows))
    for found, what, bound in (
        (ratios, f"p95 at {large} ÷ at {SMALL:,}", 2),
        (slowest, f"p95 at {large}, ms", 25),
    ):
        if found:
            worst = max(found, key=found.__getitem__)
            over = f"{sum(value > bound for value in found.values())} of {len(found)} over"
            runner.target(f"{title}: {what}; {over}, worst {worst}", found[worst], at_most=bound)


@contextmanager
def _dashboard_with_activity(deployment: Deployment) -> Iterator[httpx2.Client]:
    """Yield a dashboard client, with schedules, a live server and running jobs to show."""
    for number in range(20):
        deployment.admin.add_recurring(
            f"feed-{number}",
            deployment.tasks["unmarked"],
            kwargs={"number": number},
            cron="0 0 29 2 *",
        )
    blocking = deployment.tasks["block"].using(queue=_LIVE).enqueue_many([{"number": 0}] * 3)
    with deployment.server("--queues", _LIVE), deployment.dashboard() as (client, _):
        wait_until(lambda: deployment.count("processing") == len(blocking), "jobs to start", 0.05)
        yield client
    deployment.admin.delete([job.id for job in blocking])


def _get(client: httpx2.Client, route: Route) -> float:
    # A period that an earlier page has remembered would redirect this one.
    client.cookies.delete("stoker_period")
    return 1000 * time_call(partial(client.get, route.url, headers=route.headers))


def _p95(times: tuple[float, ...]) -> float:
    return sorted(times)[math.ceil(0.95 * len(times)) - 1]


def _search(runner: Runner, database: str, deployment: Deployment) -> None:
    # Job 4 is nearly the oldest, so a search that matches only job 4 has to read all the others.
    searches = [
        ("all", "args:c4@example.com", 1),
        ("all", "args.customer.id:4", 1),
        ("all", "args:example.com", 50),
        ("all", 'error:"order 4."', 1),
        ("failed", 'error:"order 4."', 1),
        ("all", "error:KeyError", 20),
        ("all", "nowhere-to-be-found", 0),
    ]
    rows: list[list[Cell]] = []

    def first_page(state: str, query: str, expected: int) -> None:
        """Get the first page of results, continuing the search each time that it times out."""
        asked, found = {"state": state, "q": query}, 0
        while True:
            page = client.get("/api/jobs", params=asked).json()
            found += len(page["items"])
            if not page["timed_out"]:
                break
            asked["cursor"] = page["next"]
        if found < expected:
            raise RuntimeError(f"The search {query} found {found} jobs, not {expected}.")

    with deployment.dashboard() as (client, _):
        for search in searches:
            state, query, _ = search
            label = f"search {database} {state} {query}"
            for _ in range(runner.sizes.rounds):
                runner.record(label, 1000 * time_call(partial(first_page, *search)))
            rows.append([state, f"`{query}`", took := runner.median(label)])
            what = f"{DATABASES[database]}: search {state} for `{query}`, s"
            runner.target(what, took, 1000, at_most=1)
    title = f"Search over {runner.sizes.backlog:,} jobs on {DATABASES[database]}"
    runner.report.show(Table(title, ["List", "Query", "First page, ms"], rows))


def _tabs(runner: Runner, database: str, deployment: Deployment) -> None:
    count = _TAB_DRAINS * runner.sizes.jobs
    with deployment.dashboard() as (client, dashboard):
        for path in _TABS:
            _get(client, Route(path, path, poll=True))
        for round_number in range(runner.sizes.rounds):
            for kind in ("open", "closed") if round_number % 2 else ("closed", "open"):
                numbers = deployment.enqueue("empty", count, {"queue": _LIVE})
                before, started = cpu_seconds(dashboard.pid), time.monotonic()
                with _polling(client, _TABS if kind == "open" else {}):
                    took = deployment.drain(numbers, "--queues", _LIVE)
                used, elapsed = cpu_seconds(dashboard.pid) - before, time.monotonic() - started
                runner.record(f"tabs {kind} {database}", count / took)
                runner.record(f"tabs {kind} {database} CPU", 100 * used / elapsed)
    rates = {kind: runner.median(f"tabs {kind} {database}") for kind in ("closed", "open")}
    rows = [[kind, rates[kind], runner.median(f"tabs {kind} {database} CPU")] for kind in rates]
    columns = ["Ten tabs", "Drain, jobs per second", "Dashboard's CPU, % of a core"]
    runner.report.show(Table(f"Open tabs on {DATABASES[database]}", columns, rows))
    what = f"{DATABASES[database]}: drain with ten tabs ÷ with none"
    runner.target(what, rates["open"], rates["closed"], at_least=0.95)


@contextmanager
def _polling(client: httpx2.Client, tabs: dict[str, int]) -> Iterator[None]:
    closed = threading.Event()

    def tab(path: str, pause: float) -> None:
        while not closed.wait(pause):
            _get(client, Route(path, path, poll=True))
            pause = tabs[path]

    with ThreadPoolExecutor(len(_TABS)) as threads:
        opened = [threads.submit(tab, path, 0.2 * at) for at, path in enumerate(tabs)]
        try:
            yield
        finally:
            closed.set()
    for each in opened:
        each.result()


def _requeue(runner: Runner, database: str, deployment: Deployment) -> None:
    with deployment.dashboard() as (client, _):
        count = deployment.count("failed")
        took = time_call(partial(Http(client).act, "requeue", "state:failed error:gateway"))
    if left := deployment.count("failed"):
        raise RuntimeError(f"{left} matches were not requeued.")
    title = DATABASES[database]
    columns = ["Matches", "Seconds to count, confirm and finish"]
    runner.report.show(Table(f"Requeue all matches on {title}", columns, [[count, took]]))
    runner.target(f"{title}: requeue {count:,} matches, s", took, at_most=10)


_SCENARIOS = {"lists": _lists, "search": _search, "tabs": _tabs, "requeue": _requeue}
SCENARIOS = list(_SCENARIOS)
