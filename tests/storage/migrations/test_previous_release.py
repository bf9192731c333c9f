"""The previous release and today's code share one database, as they do during a deploy."""

import json
import shutil

import pytest

from stoker.admin.alerts import Alerts
from stoker.storage import alerts
from stoker.storage.migrations import HEAD
from stoker.storage.queue import servers
from stoker.values.alerts import AlertKind, Condition
from tests.storage.migrations.upgraded import is_upgraded
from tests.support.machine import until
from tests.support.previous_release import RELEASE_PROBE, ROOT
from tests.support.project import QUICK_RECOVERY, Project

pytestmark = pytest.mark.slow

TASKS = (
    RELEASE_PROBE
    + """
@app.task(retries=0)
def double(number: int, label: str = ""):
    mark("double", label)
    return {"doubled": number * 2, "release": release()}

@app.task(retries=1, backoff=0)
def fails_once(label: str):
    mark(label)
    if current_job().attempt == 1:
        raise ValueError(label)
    return release()

@app.task(retries=0)
def add_up():
    return sum(each["doubled"] for each in current_job().parent_results)

@app.task(retries=0)
def outlives_its_server(gate: str):
    mark(gate, release())
    hold(gate)
    return release()

@app.task
def signs_in():
    logging.warning("Got %s", "s3cret-value")
    return {"token": "s3cret-value"}

def enqueue_some(by):
    jobs = {}
    for queue in ("old", "new"):
        label = f"{by}-{queue}"
        jobs[f"double {queue}"] = double.using(queue=queue).enqueue(21, label).id
        jobs[f"retry {queue}"] = fails_once.using(queue=queue).enqueue(label).id
    return jobs

def enqueue_workflow(first, then):
    with app.batch("pair") as batch:
        double.using(batch=batch, queue=first).enqueue_many([{"number": 1}, {"number": 2}])
    parents = [double.using(after=batch, queue=then).enqueue(number) for number in (3, 4)]
    return add_up.using(after=parents, queue=first).enqueue().id
"""
)
#: Only today's server has these tasks.
NEWER_TASKS = """
if hasattr(app, "limit"):
    # A child inherits meta, which reserves its task.
    @app.task
    def part(): ...

    @app.task(queue="new", fair_key="{how}", limits=[app.limit("waits", concurrency=2)])
    def waits(how: str):
        job = current_job()
        job.step("first", mark, "first step", how)
        if how == "sleep":
            job.sleep("nap", "1h")
        elif how == "signal":
            job.wait_for("yes")
        elif how == "fan_out":
            job.fan_out("parts", part.using(queue="nowhere"), [{}])
        return job.meta["tenant"]
"""
TODAY = str(ROOT)


def serving(name):
    """Each server has a queue of its own, through which a test chooses who runs a job."""
    return "--queues", name, "--workers", 2


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def deploy(request, tmp_path_factory, previous_release):
    """One server of each release. The old one has created the database."""
    directory = tmp_path_factory.mktemp("deploy")
    url = f"sqlite:///{directory / 'jobs.db'}"
    if request.param == "postgres":
        url = request.getfixturevalue("postgres").create_database()
    project = Project(directory, url)
    project.define(TASKS + NEWER_TASKS)
    project.servers = [
        previous_release.server(project, *serving("old")),
        project.server(*serving("new")),
    ]
    yield project
    project.close()


def test_jobs_from_either_release_run_once_and_retry_on_either(deploy, previous_release):
    app, releases = deploy.module.app, {"old": previous_release.path, "new": TODAY}
    script = "import json; print(json.dumps([release(), enqueue_some('old')]))"
    enqueued_by, old_jobs = json.loads(previous_release.run(deploy, script))
    assert enqueued_by == releases["old"] != releases["new"]
    new_jobs = deploy.module.enqueue_some("new")
    for by, jobs in {"old": old_jobs, "new": new_jobs}.items():
        for queue, release in releases.items():
            assert app.job(jobs[f"double {queue}"]).wait(30) == {"doubled": 42, "release": release}
            assert app.job(jobs[f"retry {queue}"]).wait(30) == release
            assert deploy.marks("double").count(f"{by}-{queue}") == 1
            assert len(deploy.marks(f"{by}-{queue}")) == 2
    read_back = f"print(app.job({new_jobs['double new']}).wait(30)['doubled'])"
    assert previous_release.run(deploy, read_back) == "42"


def test_batches_and_continuations_cross_releases(deploy, previous_release):
    by_old = int(previous_release.run(deploy, "print(enqueue_workflow('new', 'old'))"))
    by_new = deploy.module.enqueue_workflow("old", "new")
    assert [deploy.module.app.job(last).wait(30) for last in (by_old, by_new)] == [14, 14]


def test_each_release_s_doctor_reads_the_servers_and_alerts_of_the_other(deploy, previous_release):
    app = deploy.module.app
    kind = AlertKind.VACUUM_BLOCKED
    with app.database.write() as tx:
        assert [server.revision for server in servers.active(tx)] == [None, HEAD]
        alerts.add_notice(tx, Condition(f"{kind}:", kind, "", "Held back.", "", "/", 0))
    assert Alerts(app.admin).page().past[0].kind == kind
    script = """
        from stoker.admin.alerts import Alerts
        app.admin.attention()
        print(len(app.admin.servers()), Alerts(app.admin).page().past[0].sentence)
    """
    assert previous_release.run(deploy, script) == "2 Held back."
    assert not [each for each in app.admin.attention() if each.kind == "failing_step"]


def test_the_old_release_leaves_new_actions_alone_and_reads_their_jobs(deploy, previous_release):
    admin = deploy.module.app.admin
    job = deploy.module.double.using(queue="nowhere").enqueue(5)
    admin.delete([job.id])
    for action, options in (("restore", {}), ("edit", {"queue": "old"})):
        operation = admin.propose(action, f"id:{job.id}", **options)
        admin.confirm(operation.id)
        assert admin.finish(operation.id).changed == 1
    assert job.wait(30) == {"doubled": 10, "release": previous_release.path}
    script = f"job = app.admin.job({job.id}); print(*[e.kind for e in job.history], len(job.runs))"
    history = "created deleted restored edited started succeeded 1"
    assert previous_release.run(deploy, script) == history
    assert not [server.output for server in deploy.servers if "Cannot" in server.output]


def test_the_old_release_shows_and_changes_newer_kinds_of_job_and_loses_none(
    deploy, previous_release
):
    admin, waits = deploy.module.app.admin, deploy.module.waits.using(meta={"tenant": "acme"})
    jobs = [waits.enqueue(how) for how in ("sleep", "signal", "fan_out")]
    jobs.append(waits.using(queue="nowhere", expires="1h").enqueue("expiring"))
    ids, states = [job.id for job in jobs], ["scheduled", "awaiting", "awaiting", "enqueued"]
    until(lambda: [admin.job(each).state for each in ids] == states)
    script = f"""
        from starlette.testclient import TestClient
        from stoker.dashboard import User, create_dashboard
        ids = {ids}
        pages = ["", "batches", "tasks/{deploy.module.waits.name}"]
        pages += [f"jobs/{{each}}" for each in [*ids, *{states}]]
        client = TestClient(create_dashboard(app, authorize=lambda _: User("dana", "operator")))
        assert {{client.get("/" + page).status_code for page in pages}} == {{200}}
        assert double.using(queue="old").enqueue(1).wait(30)["release"] == release()
        assert [app.admin.job(each).state for each in ids] == {states}
        assert len(app.admin.delete(ids[2:]).changed) == 2
        assert len(app.admin.requeue(ids).changed) == 4
    """
    previous_release.run(deploy, script)
    until(lambda: [admin.job(each).state for each in ids] == ["succeeded", *states[1:]])
    jobs[1].signal("yes")
    admin.edit([job.id for job in admin.search("queue:nowhere", "enqueued")], queue="new")
    assert [job.wait(30) for job in jobs] == ["acme"] * 4
    assert sorted(deploy.marks("first step")) == ["expiring", "fan_out", "signal", "sleep"]


def test_the_old_release_does_not_show_the_line_that_lists_secrets(deploy, previous_release):
    job = deploy.module.signs_in.using(queue="new").enqueue()
    job.wait(30)
    until(lambda: deploy.module.app.admin.log(job.id).lines)
    script = f"print([line.message for line in app.admin.log({job.id}).lines])"
    assert previous_release.run(deploy, script) == "['Got [hidden]']"


def test_a_bulk_action_that_the_old_release_confirmed_is_finished(local, previous_release):
    tasks = local.define(TASKS)
    script = """
        double.enqueue(1)
        print(app.admin.confirm(app.admin.propose("delete").id).id)
    """
    operation_id = int(previous_release.run(local, script))
    assert tasks.app.admin.finish(operation_id).changed == 1


def test_both_servers_keep_working_while_the_next_revision_is_applied(
    deploy, previous_release, next_release
):
    tasks, jobs = deploy.module, []
    upgrading = next_release.start(deploy, "migrate", "--database", deploy.url)

    def enqueue_while_it_runs():
        has_ended = upgrading.popen.poll() is not None
        jobs.extend(tasks.double.using(queue=queue).enqueue(1, "live") for queue in ("old", "new"))
        return has_ended

    until(enqueue_while_it_runs, 60)
    assert upgrading.popen.returncode == 0, upgrading.output
    assert is_upgraded(tasks.app)
    assert {job.wait(30)["release"] for job in jobs[-2:]} == {previous_release.path, TODAY}
    assert {job.wait(30)["doubled"] for job in jobs} == {2}
    assert deploy.marks("double").count("live") == len(jobs)
    late = "print(double.using(queue='old').enqueue(4).wait(30)['doubled'])"
    assert previous_release.run(deploy, late) == "8"
    assert not [server.output for server in deploy.servers if "Cannot" in server.output]


def test_each_release_rescues_the_jobs_of_the_other(project, previous_release):
    tasks = project.define(TASKS, **QUICK_RECOVERY)
    job = tasks.outlives_its_server.enqueue("gate")
    starts = [lambda: previous_release.server(project), project.server]
    for runs, start in enumerate(starts, 1):
        server = start()
        until(lambda runs=runs: len(project.marks("gate")) == runs)
        server.kill()
    previous_release.server(project)
    until(lambda: len(project.marks("gate")) == 3)
    project.release("gate")
    assert job.wait(30) == previous_release.path
    assert project.marks("gate") == [previous_release.path, TODAY, previous_release.path]


def test_a_server_whose_code_is_upgraded_on_disk_says_that_it_must_be_restarted(
    local, previous_release
):
    installed = local.directory / "installed"
    shutil.copytree(previous_release.path, installed)
    local.define(TASKS)
    server = local.server("--workers", 2, PYTHONPATH=str(installed))
    shutil.rmtree(installed / "stoker")
    shutil.copytree(ROOT / "stoker", installed / "stoker")
    for gate in ("first", "second", "third"):
        local.module.outlives_its_server.enqueue(gate)
    server.wait_for("Stoker was upgraded on disk")
