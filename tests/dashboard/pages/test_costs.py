"""What a page asks of PostgreSQL does not grow with the number or the size of what it shows."""

from datetime import timedelta

import pytest

from stoker import Stoker
from stoker.admin.alerts.conditions import read_conditions
from stoker.error_info import ErrorInfo
from tests.dashboard.pages.support import PAGES, PREFIX

OTHER_PATHS = ["/metrics", "/api/attention", "/jobs/all?q=needle", "/api/jobs/export", "/queues/q0"]


@pytest.fixture
def app(postgres_url, proxy, monkeypatch):
    monkeypatch.setattr("stoker.admin.background.BackgroundThread.start", lambda self: None)
    app = Stoker(proxy.route(postgres_url))
    yield app
    app.close()


def add_one_of_everything(scene, n):
    def keyed(customer: int): ...

    limited = scene.app.task(
        name=f"limited{n}", queue=f"q{n}", concurrency=1, rate="1/h", limit_key="{customer}"
    )(keyed)
    failing = scene.task(f"failing{n}", queue=f"q{n}")
    scene.app.recurring(f"schedule{n}", failing, every=timedelta(hours=1))
    server, silent = scene.server(f"web-{n}"), scene.server(f"silent-{n}", silent_for=100)
    scene.start(limited.enqueue(n), server, ago=4000)
    scene.start(failing.enqueue(), silent)
    limited.enqueue_many([{"customer": n}, {"customer": -n - 1}])
    scene.fail(failing.enqueue(), retry_in=600)
    with scene.app.batch(f"batch{n}") as batch:
        failed = failing.using(batch=batch).enqueue()
    scene.fail(failed)
    failing.using(after=[failed, batch]).enqueue()
    scene.succeed(scene.send.enqueue())
    scene.roll_up(failing, succeeded=1, ago=1000)
    scene.admin.pause_queue(f"unused{n}")
    scene.admin.trigger_recurring(f"schedule{n}")
    scene.maintenance()


def measure(scene, operator, proxy, figure, paths):
    calls = {path: lambda path=path: operator.client.get(PREFIX + path) for path in paths}
    calls["alerts"] = lambda: read_conditions(scene.admin)
    found = {}
    for name, call in calls.items():
        proxy.reset_counts()
        assert getattr(call(), "status_code", 200) == 200, name
        found[name] = figure()
    return found


def test_statements_do_not_grow_with_tasks_queues_keys_schedules_or_servers(scene, operator, proxy):
    def statements():
        # The health check reads the schema's version on a thread of its own, at any moment.
        return sum("stoker_" in each and "alembic" not in each for each in proxy.statements)

    counts = []
    for numbers in (range(2), range(2, 6)):
        for n in numbers:
            add_one_of_everything(scene, n)
        counts.append(measure(scene, operator, proxy, statements, PAGES + OTHER_PATHS))
    few, many = counts
    # A fuller page may need one more statement, such as for the servers that its rows name.
    assert {name: (few[name], many[name]) for name in few if many[name] > few[name] + 1} == {}


def test_lists_read_little_of_large_jobs(scene, operator, proxy):
    large = "x" * 300_000
    error = ErrorInfo("ValueError", large[:2000], large[:20_000], "shop.py:7 in send")
    for n in range(3):
        scene.send.enqueue(text=large)
        scene.send.using(delay=600).enqueue(text=large)
        scene.start(scene.send.enqueue(text=large))
        scene.succeed(scene.send.enqueue(text=large), f'"{large}"')
        scene.failed(error, text=large)
        scene.fail(scene.send.enqueue(text=large), error, retry_in=600)
        scene.admin.add_recurring(f"large{n}", scene.send, kwargs={"text": large}, every=3600)
    paths = [*PAGES, "/metrics", "/api/jobs"]
    read = measure(scene, operator, proxy, lambda: proxy.bytes_received, paths)
    assert {name: size for name, size in read.items() if size > 200_000} == {}
