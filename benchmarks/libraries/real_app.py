"""The app of the `workers` suite, which is slow to import and whose jobs mostly wait.

Every library runs this same code. Only workers load it, so that no other process shares its pages.
"""

import os
import time
from collections.abc import Callable
from http.client import HTTPConnection

from benchmarks.harness import job_times

#: These variables name the job, the seconds that the import sleeps, and the mock's port.
JOB, SLEEP, PORT = "BENCHMARK_JOB", "BENCHMARK_IMPORT_SLEEP", "BENCHMARK_PORT"
#: In `sometimes_hang`, the seconds that a job takes, and after which one that hangs is stopped.
JOB_SECONDS, TIMEOUT = 0.45, 1
#: This entry of `JobTimes` belongs to no job. The benchmark ends it as a signal.
SIGNAL = -1


def load() -> Callable[[int], None]:
    """Do what importing the app does, and return its job. Other suites get the empty job."""
    times = job_times.shared()
    if JOB not in os.environ:
        return times.start
    if SLEEP in os.environ:
        time.sleep(float(os.environ[SLEEP]))
    else:
        _import_django_and_pandas()
    body = globals()[os.environ[JOB]]

    def job(number: int) -> None:
        times.start(number)
        body(number)
        times.end(number)

    return job


def timeout() -> float | None:
    return TIMEOUT if os.environ.get(JOB) == sometimes_hang.__name__ else None


def call(number: int) -> None:
    connection = HTTPConnection("127.0.0.1", int(os.environ[PORT]), timeout=30)
    try:
        connection.request("GET", f"/orders/{number}")
        connection.getresponse().read()
    finally:
        connection.close()


async def call_async(number: int) -> None:
    # An import at the top would add to the memory of the libraries that do not use asyncio.
    import asyncio

    times = job_times.shared()
    times.start(number)
    reader, writer = await asyncio.open_connection("127.0.0.1", int(os.environ[PORT]))
    writer.write(b"GET /orders/%d HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n" % number)
    await reader.readuntil(b"{}")
    writer.close()
    times.end(number)


def hold(number: int) -> None:
    time.sleep(600)


def hold_then_report(number: int) -> None:
    """Wait for the signal, then use both libraries, which copies pages that a fork had shared."""
    import pandas
    from django.template import Context, Engine

    times = job_times.shared()
    if times.ends[SIGNAL]:
        # A job that starts after the signal keeps its worker busy for the measurement.
        hold(number)
    while not times.ends[SIGNAL]:
        time.sleep(0.25)
    orders = pandas.DataFrame({"shop": [n % 7 for n in range(1_000)], "total": range(1_000)})
    totals = orders.groupby("shop").total.sum().to_dict()
    Engine().from_string("{{ totals|length }} shops").render(Context({"totals": totals}))


def sometimes_hang(number: int) -> None:
    time.sleep(600 if number % 10 == 9 else JOB_SECONDS)


def _import_django_and_pandas() -> None:
    import django
    import pandas  # noqa: F401
    from django.conf import settings

    apps = ["admin", "auth", "contenttypes", "messages", "sessions"]
    settings.configure(
        INSTALLED_APPS=[f"django.contrib.{name}" for name in apps],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    )
    django.setup()
