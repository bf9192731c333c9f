import signal
import sys

import pytest

from tests.support.machine import until
from tests.support.project import QUICK_RECOVERY

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)]

SET_UP = """
if "pytest" not in sys.modules:
    import sentry_sdk, stoker.sentry
    from sentry_sdk.integrations.logging import LoggingIntegration

    logs = LoggingIntegration(event_level=logging.ERROR)
    sentry_sdk.init(integrations=[logs], auto_enabling_integrations=False)
    sentry_sdk.set_tag("site", "eu")
    stoker.sentry.install(app)
    stoker.sentry.install(app)
"""

TASKS = """
import contextlib, ctypes

def task(**options):
    return lambda function: app.task(name=function.__name__, **{"retries": 0} | options)(function)

@task(retries=1, backoff=lambda attempt: 0, queue="mail")
def raises(): raise ValueError("No")

@task()
def logs_and_raises(password: str = "hunter-22"):
    try:
        raise ValueError(password)
    except ValueError:
        logging.exception("It failed")
        raise

@task()
def changed(count: int = 0): pass

@task(retries=1)
def retries_once():
    if current_job().attempt == 1:
        raise Retry(after=0)

@task(retries=1)
def retries_in_vain(): raise Retry(after=0)

@task(timeout=1)
def yields(): time.sleep(60)

@task(timeout=1)
async def yields_async(): await asyncio.sleep(60)

@task(timeout=1, threaded=True)
def yields_threaded(): hold("never")

@task(timeout=1)
def is_killed():
    while True:
        with contextlib.suppress(BaseException): time.sleep(60)

@task()
def segfaults(): ctypes.string_at(0)

@task()
def exits():
    sentry_sdk.capture_message("Last words")
    os._exit(3)

@task()
def runs_out_of_memory(): os.kill(os.getpid(), signal.SIGKILL)

@task()
def waits():
    mark("waits")
    hold("never")

@task(rescues=0)
def at_most_once(): waits()
"""

EXPECTED = {
    "raises": ["ValueError", "ValueError"],
    "logs_and_raises": ["ValueError"],
    "changed": ["ArgumentError"],
    "retries_once": [],
    "retries_in_vain": ["Retry"],
    "yields": ["JobTimeout"],
    "yields_async": ["JobTimeout"],
    "yields_threaded": ["JobTimeout"],
    "is_killed": ["JobTimeout"],
    "at_most_once": ["Interrupted"],
    "segfaults": ["WorkerDied"],
    "exits": ["Last words", "WorkerDied"],
    "runs_out_of_memory": ["WorkerDied"],
}


def error_of(event):
    return event["exception"]["values"][-1] if "exception" in event else {"type": event["message"]}


def test_each_failure_is_reported_once_and_nothing_else_is(project, sentry):
    tasks = project.define(
        SET_UP + TASKS, workers=6, stop_grace=1, shutdown_timeout=0, preload=sys.platform == "linux"
    )
    jobs = {name: getattr(tasks, name).enqueue() for name in EXPECTED}
    with project.sqlite() as connection, connection:
        connection.execute("""UPDATE stoker_jobs SET args = '{"gone": 1}' WHERE task = 'changed'""")
    deleted, _handed_back = tasks.waits.enqueue(), tasks.waits.enqueue()
    # Jobs go on while Sentry does not answer, and the stopping server waits for it.
    sentry.answering.clear()
    server = project.server(SENTRY_DSN=sentry.dsn)
    until(lambda: len(project.marks("waits")) == 3)
    tasks.app.admin.delete([deleted.id])
    until(lambda: deleted.state == "deleted" and tasks.app.admin.counts()["failed"] == 11)
    until(lambda: jobs["retries_once"].state == "succeeded")
    server.signal(signal.SIGTERM)
    server.wait_for("waits was interrupted. Its server shut down")
    sentry.answering.set()
    assert server.popen.wait(30) == 0

    errors = {name: list(map(error_of, sentry.events(name))) for name in EXPECTED}
    assert {name: [each["type"] for each in errors[name]] for name in EXPECTED} == EXPECTED
    assert len(sentry.events()) == sum(map(len, EXPECTED.values()))
    for event in sentry.events():
        job, tags = jobs[event["transaction"]], event["tags"]
        assert (tags["job_id"], tags["site"]) == (str(job.id), "eu")
    tags = [event["tags"] for event in sentry.events("raises")]
    assert [(each["queue"], each["attempt"]) for each in tags] == [("mail", "1"), ("mail", "2")]
    for name in ("raises", "yields", "yields_async", "yields_threaded", "is_killed", "segfaults"):
        assert errors[name][0]["stacktrace"]["frames"][0]["function"] == name
    assert sentry.events("yields")[0]["fingerprint"] == ["yields", "JobTimeout"]
    assert "memory ran out" in errors["runs_out_of_memory"][0]["value"]


def test_the_variable_alone_starts_sentry_which_hears_of_a_job_that_lost_its_server(
    project, sentry
):
    source = """
    if "pytest" not in sys.modules:
        import stoker.sentry
        stoker.sentry.install(app)

    @app.task(name="once", rescues=0)
    def once():
        mark("started")
        hold("never")
    """
    tasks = project.define(source, **QUICK_RECOVERY)
    tasks.once.enqueue()
    lost = project.server()
    until(lambda: project.marks("started"))
    lost.kill()
    project.server(SENTRY_DSN=sentry.dsn)
    [event] = until(sentry.events)
    assert (error_of(event)["type"], event["tags"]["task"]) == ("ServerLost", "once")
