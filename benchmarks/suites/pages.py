"""The dashboard over real HTTP, with a small and a full database."""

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
from benchmarks.harness.deployment import Rig, fresh_rig
from benchmarks.harness.interfaces import Http
from benchmarks.harness.job_times import wait_until
from benchmarks.harness.report import Cell, Table
from benchmarks.harness.routes import Route, every_route
from benchmarks.harness.runner import Bench, matches, progress, seconds
from benchmarks.suites.footprint import cpu_seconds

SMALL = 1_000
#: The only queue that is served, so that the filled jobs stay where they are.
_LIVE = "live"
_TABS = {"/jobs/processing": 1} | dict.fromkeys(
    (
        *("/", "/jobs/enqueued", "/jobs/failed", "/jobs/succeeded", "/jobs/retries"),
        *("/jobs/10", "/queues", "/servers", "/tasks"),
    ),
    2,
)
#: Tabs poll every second or two, so the drain beside them must last for several.
_TAB_DRAINS = 3


def run(bench: Bench) -> None:
    sizes = bench.sizes
    for database in bench.databases:
        with fresh_rig(bench, database, 2 * sizes.rounds * _TAB_DRAINS * sizes.jobs) as rig:
            progress(f"Filling {database} with {sizes.backlog:,} jobs")
            sample_data.shop(rig, sizes.backlog)
            for name in bench.chosen(_MEASURES):
                progress(f"{name} on {database}")
                with bench.attempting(f"{name} on {database}"):
                    _MEASURES[name](bench, database, rig)


def _lists(bench: Bench, database: str, full: Rig) -> None:
    rows: list[list[Cell]] = []
    ratios, slowest = {}, {}
    with ExitStack() as stack:
        small = stack.enter_context(fresh_rig(bench, database))
        sample_data.shop(small, SMALL)
        clients = [stack.enter_context(_in_use(rig)) for rig in (small, full)]
        for routes in zip(every_route(small), every_route(full), strict=True):
            name = routes[0].name
            if not matches(name.split()[0], bench.paths):
                continue
            with bench.attempting(f"{name} on {database}"):
                pairs = list(zip(clients, routes, strict=True))
                turns = [[_get(*pair) for pair in pairs] for _ in range(bench.sizes.samples + 1)]
                # The first turn compiles templates and statements.
                few, many = zip(*turns[1:], strict=True)
                ratios[name], slowest[name] = _p95(many) / _p95(few), _p95(many)
                medians = map(statistics.median, (few, many))
                rows.append([name, *medians, _p95(few), _p95(many), ratios[name]])
    title, large = DATABASES[database], f"{bench.sizes.backlog:,}"
    columns = ["GET", *(f"{p} at {n}" for p in ("p50", "p95") for n in (f"{SMALL:,}", large))]
    bench.report.show(Table(f"Pages on {title}, ms", [*columns, "p95 ratio"], rows))
    for found, what, bound in (
        (ratios, f"p95 at {large} ÷ at {SMALL:,}", 2),
        (slowest, f"p95 at {large}, ms", 25),
    ):
        if found:
            worst = max(found, key=found.__getitem__)
            over = f"{sum(value > bound for value in found.values())} of {len(found)} over"
            bench.target(f"{title}: {what}; {over}, worst {worst}", found[worst], at_most=bound)


@contextmanager
def _in_use(rig: Rig) -> Iterator[httpx2.Client]:
    """With schedules, a live server and running jobs."""
    for number in range(20):
        rig.admin.add_recurring(
            f"feed-{number}", rig.tasks["unmarked"], kwargs={"number": number}, cron="0 0 29 2 *"
        )
    blocking = rig.tasks["block"].using(queue=_LIVE).enqueue_many([{"number": 0}] * 3)
    with rig.serving("--queues", _LIVE), rig.browsing() as (client, _):
        wait_until(lambda: rig.count("processing") == len(blocking), "jobs to start", 0.05)
        yield client
    rig.admin.delete([job.id for job in blocking])


def _get(client: httpx2.Client, route: Route) -> float:
    return 1000 * seconds(partial(client.get, route.url, headers=route.headers))


def _p95(times: tuple[float, ...]) -> float:
    return sorted(times)[math.ceil(0.95 * len(times)) - 1]


def _search(bench: Bench, database: str, rig: Rig) -> None:
    # Job 4 is nearly the oldest, so whatever finds only that one has to look at all the rest.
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
        """A search that meets its time limit is followed until it has a page, or is at its end."""
        asked, found = {"state": state, "q": query}, 0
        while True:
            page = client.get("/api/jobs", params=asked).json()
            found += len(page["items"])
            if not page["timed_out"]:
                break
            asked["cursor"] = page["next"]
        if found < expected:
            raise RuntimeError(f"The search {query} found {found} jobs, not {expected}.")

    with rig.browsing() as (client, _):
        for search in searches:
            state, query, _ = search
            label = f"search {database} {state} {query}"
            for _ in range(bench.sizes.rounds):
                bench.record(label, 1000 * seconds(partial(first_page, *search)))
            rows.append([state, f"`{query}`", took := bench.median(label)])
            what = f"{DATABASES[database]}: search {state} for `{query}`, s"
            bench.target(what, took, 1000, at_most=1)
    title = f"Search over {bench.sizes.backlog:,} jobs on {DATABASES[database]}"
    bench.report.show(Table(title, ["List", "Query", "First page, ms"], rows))


def _tabs(bench: Bench, database: str, rig: Rig) -> None:
    count = _TAB_DRAINS * bench.sizes.jobs
    with rig.browsing() as (client, dashboard):
        for path in _TABS:
            _get(client, Route(path, path, poll=True))
        for turn in range(bench.sizes.rounds):
            for kind in ("open", "closed") if turn % 2 else ("closed", "open"):
                numbers = rig.enqueue("empty", count, {"queue": _LIVE})
                before, started = cpu_seconds(dashboard.pid), time.monotonic()
                with _polling(client, _TABS if kind == "open" else {}):
                    took = rig.drain(numbers, "--queues", _LIVE)
                used, elapsed = cpu_seconds(dashboard.pid) - before, time.monotonic() - started
                bench.record(f"tabs {kind} {database}", count / took)
                bench.record(f"tabs {kind} {database} CPU", 100 * used / elapsed)
    rates = {kind: bench.median(f"tabs {kind} {database}") for kind in ("closed", "open")}
    rows = [[kind, rates[kind], bench.median(f"tabs {kind} {database} CPU")] for kind in rates]
    columns = ["Ten tabs", "Drain, jobs per second", "Dashboard's CPU, % of a core"]
    bench.report.show(Table(f"Open tabs on {DATABASES[database]}", columns, rows))
    what = f"{DATABASES[database]}: drain with ten tabs ÷ with none"
    bench.target(what, rates["open"], rates["closed"], at_least=0.95)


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


def _requeue(bench: Bench, database: str, rig: Rig) -> None:
    with rig.browsing() as (client, _):
        count = rig.count("failed")
        took = seconds(partial(Http(client).act, "requeue", "state:failed error:gateway"))
    if left := rig.count("failed"):
        raise RuntimeError(f"{left} matches were not requeued.")
    title = DATABASES[database]
    columns = ["Matches", "Seconds to count, confirm and finish"]
    bench.report.show(Table(f"Requeue all matches on {title}", columns, [[count, took]]))
    bench.target(f"{title}: requeue {count:,} matches, s", took, at_most=10)


_MEASURES = {"lists": _lists, "search": _search, "tabs": _tabs, "requeue": _requeue}
SCENARIOS = list(_MEASURES)
