"""A live system of the previous release is upgraded under load, as docs/upgrading.md says."""

import json
from collections import Counter
from contextlib import ExitStack

import httpx2
import pytest

from tests.admin.alerts.conftest import hook, listen  # noqa: F401
from tests.support.machine import free_port, until
from tests.support.previous_release import RELEASE_PROBE, TODAY

pytestmark = pytest.mark.slow

PASSWORD = "a long password"
#: Jobs and producers write what they do to files, which are the ledger.
TASKS = """
import itertools, json
from datetime import UTC, datetime, timedelta
from pydantic import SecretStr

@app.task(retries=0)
def note(label: str, pin: SecretStr | None = None, day: date | None = None):
    mark("ran", label)
    logging.getLogger("shop").warning("Noted %s é", label)
    current_job().progress(1, 2)
    return {"label": label, "pin": pin and len(pin.get_secret_value()), "release": release()}

@app.task(retries=0, backoff="1d")
def charge(label: str):
    if not (HERE / "bank.open").exists():
        raise ValueError(f"The bank refused {label}.")
    mark("ran", label)

@app.task(concurrency=1, retries=0)
def exclusive(label: str):
    mark("exclusive", "start")
    hold("exclusive")
    time.sleep(0.02)
    mark("exclusive", "end")
    return note(label)

@app.task(retries=0)
def gather(label: str):
    mark("ran", label)
    return [each["label"] for each in current_job().parent_results]

@app.task(retries=0)
def order():
    job = current_job()
    if not hasattr(job, "step"):
        return mark("ran", "order")
    job.step("charge", mark, "ran", "order")
    return job.wait_for("approval")

@app.task
def tick():
    mark("tick", current_job().due_at.timestamp())

paused = app.task(name="paused")(lambda label: mark("ran", label))
app.recurring("tick", tick, every=1, overlap="allow")
app.recurring("yearly", note, cron="@yearly", timezone="Asia/Tokyo", kwargs={"label": "yearly"})

def produce(name):
    for number in itertools.count():
        if (HERE / "stop.open").exists():
            break
        note.enqueue(f"{name} {number}")
        mark("enqueued", f"{name} {number}")
        mark(name)
        time.sleep(0.04)
"""
FILL = f"""
    from stoker.admin.accounts import Accounts

    # Both releases word this as 3 days, though one rounds down and the other to the nearest.
    admin, later = app.admin, datetime.now(UTC) + timedelta(hours=73)
    admin.pause_queue("held")
    admin.pause_task("paused")
    admin.pause_recurring("yearly")
    admin.add_recurring("added", note.name, cron="0 0 29 2 *", kwargs={{"label": "added"}})
    held = note.using(queue="held", priority=5)
    jobs = {{
        "succeeded": note.enqueue("succeeded", SecretStr("4711-x"), date(2027, 1, 1)),
        "failed": charge.enqueue("failed"),
        "retry": charge.using(retries=1).enqueue("retry"),
        "deleted": held.enqueue("deleted"),
        "scheduled": note.using(at=later, unique="one").enqueue("scheduled"),
        "held": held.enqueue("held", SecretStr("4711-x")),
        "paused": paused.enqueue("paused"),
        "processing": exclusive.enqueue("processing"),
        "limited": exclusive.enqueue("limited"),
    }}
    with app.batch("finished") as finished:
        jobs["in finished"] = note.using(batch=finished).enqueue("in finished")
    with app.batch("open") as batch:
        jobs["in open"] = held.using(batch=batch).enqueue("in open")
    jobs["after batch"] = gather.using(after=batch).enqueue("after batch")
    jobs["after jobs"] = gather.using(after=[jobs["succeeded"], jobs["held"]]).enqueue("after jobs")
    admin.delete([jobs["deleted"].id])
    accounts = Accounts(app.database, admin.actor)
    accounts.add_user("dana", "operator", {PASSWORD!r})
    token = accounts.create_token("deploy", "viewer")
    print(json.dumps([{{name: job.id for name, job in jobs.items()}}, token]))
"""
STATES = {
    "succeeded": ["succeeded", "in finished"],
    "failed": ["failed"],
    "scheduled": ["retry", "scheduled"],
    "deleted": ["deleted"],
    "enqueued": ["held", "paused", "limited", "in open"],
    "processing": ["processing"],
    "awaiting": ["after batch", "after jobs"],
}
#: These fields follow the clock. The times from which they are worked out are compared.
CHANGING = {"now", "age", "duration", "sentence"}
#: It is now when the first failure was stored, which is moments from when its run ended.
CHANGING.add("first_seen")


class Drill(ExitStack):
    def __init__(self, project, old, webhook):
        super().__init__()
        self.project, self.old, self.webhook = project, old, webhook
        self.tasks = project.define(RELEASE_PROBE + TASKS, alert_urls=webhook.url)
        self.target = f"{self.tasks.__name__}:app"
        self.ids, self.token = {}, ""

    def start(self, release, name, servers):
        """Start servers and a dashboard. Give their processes, and a client with no credentials."""
        port, options = free_port(), ("--queues", f"default,held,{name}", "--workers", 2)
        started = [
            release.start(self.project, "server", self.target, *options) for _ in range(servers)
        ]
        dashboard = release.start(self.project, "dashboard", "--app", self.target, "--port", port)
        for server in started:
            server.wait_for("is ready")
        client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=30, trust_env=False)
        self.enter_context(client)
        until(lambda: is_healthy(client))
        return [*started, dashboard], client

    def get(self, client, path):
        headers = {"Authorization": f"Bearer {self.token}"}
        return client.get(f"/api/{path}", headers=headers).raise_for_status().json()

    def states(self, client):
        found = {}
        for name, job_id in self.ids.items():
            found.setdefault(self.get(client, f"jobs/{job_id}")["state"], []).append(name)
        return found

    def read_everything(self, client):
        paths = [f"jobs/{each}{more}" for each in self.ids.values() for more in ("", "/log")]
        paths += ["batches", "batches/1", "batches/2", "recurring/yearly", "recurring/added"]
        paths += ["failures", "failures?state=retries", "jobs?state=awaiting", "audit"]
        paths += [f"forms/{self.tasks.note.name}"]
        found = {path: self.get(client, path) for path in paths}
        for path in ("queues", "tasks"):
            found[path] = {each["name"]: each["paused"] for each in self.get(client, path)}
        alerts = self.get(client, "alerts")["open"]
        found["alerts"] = [each for each in alerts if each["kind"] == "failed_jobs"]
        return found

    def goes_on(self, *names):
        """Wait until each of these ledgers has grown."""
        before = {name: len(self.project.marks(name)) for name in names}
        until(lambda: all(len(self.project.marks(name)) > before[name] for name in names))


def is_healthy(client):
    try:
        return client.get("/healthz").is_success
    except httpx2.TransportError:
        return False


def sign_in(client):
    client.cookies.clear()
    assert client.post("/login", data={"name": "dana", "password": PASSWORD}).status_code == 303


def differences(before, after, path=""):
    """A line for each value that has changed. A newer release may add fields."""
    if isinstance(before, dict) and isinstance(after, dict):
        pairs = {key: (before[key], after.get(key, "missing")) for key in before.keys() - CHANGING}
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        pairs = dict(enumerate(zip(before, after, strict=True)))
    else:
        return "" if before == after else f"{path}: {before!r} became {after!r}\n"
    return "".join(differences(*pair, f"{path}.{key}") for key, pair in pairs.items())


@pytest.fixture
def drill(project, previous_release, hook):  # noqa: F811
    with Drill(project, previous_release, hook) as drill:
        yield drill


@pytest.mark.timeout(300)
def test_a_live_system_is_upgraded_with_nothing_lost_or_doubled(drill):
    project, old, tasks, messages = drill.project, drill.old, drill.tasks, drill.webhook.messages

    # The previous release runs alone.
    old_processes, old_client = drill.start(old, "old", servers=2)
    drill.ids, drill.token = json.loads(old.run(project, FILL))
    producers = [old.spawn(project, "produce('old')")]
    sign_in(old_client)
    until(lambda: drill.states(old_client) == STATES and messages and project.marks("old"))
    before, [alert] = drill.read_everything(old_client), about_the_bank(messages)

    # The tables are upgraded while both releases enqueue.
    producers.append(TODAY.spawn(project, "produce('new')"))
    code, output = project.run("migrate", drill.target)
    assert code == 0, output
    drill.goes_on("old", "new", "ran")
    assert not (changed := differences(before, drill.read_everything(old_client))), changed

    # Both releases run side by side.
    new_processes, client = drill.start(TODAY, "new", servers=1)
    assert not (changed := differences(before, drill.read_everything(client))), changed
    assert client.get("/api/counts").status_code == 401
    client.cookies = old_client.cookies
    assert client.post("/api/queues/held/resume").status_code == 200
    sign_in(client)
    admin, jobs = tasks.app.admin, {name: tasks.app.job(each) for name, each in drill.ids.items()}
    assert tasks.note.using(unique="one").enqueue("duplicate").id == jobs["scheduled"].id
    shared = {queue: tasks.exclusive.using(queue=queue).enqueue(queue) for queue in ("old", "new")}
    order = tasks.order.using(queue="new").enqueue()
    until(lambda: order.state == "awaiting")
    admin.edit([order.id], queue="old")
    order.signal("approval", "yes")
    drill.goes_on("tick")
    project.release("exclusive")
    assert [job.wait(30)["release"] for job in shared.values()] == [old.path, TODAY.path]
    assert tasks.note.using(queue="old").enqueue("after the order").wait(30)
    assert order.state == "enqueued"

    # The previous release stops, and what it left is finished.
    for process in old_processes:
        process.popen.terminate()
    assert [server.popen.wait(30) for server in old_processes[:-1]] == [0, 0]
    project.release("bank")
    admin.requeue([jobs[name].id for name in ("failed", "retry", "scheduled")])
    admin.resume_task("paused")
    admin.edit([order.id], queue="new")
    drill.goes_on("old", "new", "tick")
    project.release("stop")
    assert [each.popen.wait(30) for each in producers] == [0, 0]
    assert jobs["held"].wait(30)["pin"] == len("4711-x")
    assert jobs["after jobs"].wait(30) == ["succeeded", "held"]
    assert jobs["after batch"].wait(30) == ["in open"]
    assert order.wait(30) == "yes"
    admin.pause_recurring("tick")
    until(lambda: {state for state, n in admin.counts().items() if n} == {"succeeded", "deleted"})

    expected = [*project.marks("enqueued"), *jobs.keys() - {"deleted"}, *shared]
    expected += ["order", "after the order"]
    assert Counter(project.marks("ran")) == Counter(expected)
    assert project.marks("exclusive") == ["start", "end"] * 4
    assert set(Counter(project.marks("tick")).values()) == {1}
    assert admin.counts()["succeeded"] == len(expected) + len(project.marks("tick"))
    # A URL gets its messages in order, so a second opening would come before the clearing.
    until(lambda: about_the_bank(messages)[1:])
    assert [each["type"] for each in about_the_bank(messages)] == [alert["type"], "success"]
    for process in [*old_processes, *new_processes]:
        assert "Cannot" not in process.output


def about_the_bank(messages):
    return [each for each in messages if "The bank refused" in each["message"]]
