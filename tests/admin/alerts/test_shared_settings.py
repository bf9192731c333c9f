"""What an app's code sets reaches a dashboard or a command that has only the database URL."""

from stoker.admin import Admin
from stoker.storage.schema import queue
from stoker.values.actions import Actor
from tests.admin.alerts.world import on_both_databases, settle


def dashboard(world, *urls, **settings):
    return world.watcher(*urls, in_server=False, **settings)


def hidden(world, job):
    return {name for name, value in world.app.admin.job(job.id).args.items() if value == "[hidden]"}


def paying(world):
    task = world.app.task(name="pay")(lambda **anything: None)
    return task.enqueue(iban="DE02120300", pin="7788-99", ssn="078-05-1120")


@on_both_databases
def test_what_a_server_hides_is_hidden_everywhere_and_a_deploy_shows_only_new_jobs(world, hook):
    job = paying(world)
    world.watcher(secret_names=["iban"])
    dashboard(world, hook.url)
    assert hidden(world, job) == {"iban"}
    assert list(world.app.admin.search("DE02")) == []
    assert "DE02" not in "".join(world.app.admin.export())
    world.watcher()
    later = world.app.task(name="refund")(lambda iban: None).enqueue("DE02120300")
    assert (hidden(world, job), hidden(world, later)) == ({"iban"}, set())


def test_different_secret_names_add_up(world):
    job = paying(world)
    servers = [world.watcher(secret_names=[name]) for name in ("iban", "pin")]
    settle(*servers, dashboard(world, secret_names=["ssn"]))
    assert hidden(world, job) == {"iban", "pin", "ssn"}


def test_a_server_that_starts_drops_no_names_of_another_app(world):
    job = paying(world)
    world.watcher(name="bank", secret_names=["iban"])
    world.watcher(name="shop", secret_names=["pin"])
    world.watcher()
    assert hidden(world, job) == {"iban", "pin"}


def test_an_app_that_replaces_the_default_names_shows_no_secret_of_one_that_keeps_them(world):
    job = world.app.task(name="join")(lambda password: None).enqueue("hunter2")
    own = world.app.settings.changed(name="bank", secret_names=["iban"])
    bank = Admin(world.database, own, Actor("dana", "python"))
    world.watcher(name="bank", secret_names=["iban"])
    dashboard(world)
    assert bank.job(job.id).args == {"password": "hunter2"}
    world.watcher()
    assert bank.job(job.id).args == {"password": "[hidden]"}


def test_a_run_is_not_overdue_before_its_server_says_so(world):
    (run,) = world.start()
    world.age(queue.jobs, run.job_id, 7200, "listed_at", "started_at")
    assert [problem.kind for problem in world.app.admin.attention()] == ["overdue"]
    world.watcher(overdue_after="3h")
    assert world.app.admin.attention() == []
    assert world.app.admin.job(run.job_id).diagnosis.code == "running"
