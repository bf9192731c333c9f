import operator
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import make_url

from stoker import (
    ArgumentError,
    ConfigurationError,
    Fail,
    JobFailed,
    Retry,
    Stoker,
    StorageError,
    current_job,
)
from stoker.runtime.loading import load_app
from stoker.settings import Settings
from stoker.testing import isolated
from tests.support.machine import free_port

only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def report(customer_id: int, note: str = ""):
    return current_job().attempt


@only_sqlite
@pytest.mark.parametrize(
    ("enqueue", "cause"),
    [
        (lambda task: task.enqueue("42"), "customer_id"),
        (lambda task: task.enqueue(object()), "customer_id"),
        (lambda task: task.enqueue(1, note="x" * 2**20), "note.*1 MiB"),
        (lambda task: task.enqueue(1, nope=2), "nope"),
        (lambda task: task.enqueue_many([{"customer_id": 1}, {}]), "index 1.*customer_id"),
        (lambda task: task.enqueue_many({"customer_id": 1}), "list with a dict"),
        (lambda task: task.using(unique="k").enqueue_many([{"customer_id": 1}] * 2), "unique"),
        (lambda task: task.using(at=datetime(2027, 1, 1)), "at got a naive datetime"),
        (lambda task: task.using(at=datetime.now(UTC), delay=1), "not both"),
        (lambda task: task.using(delay=float("nan")), "delay"),
        (lambda task: task.using(priority=2**40), "priority"),
        (lambda task: task.using(queue=" "), "queue"),
        (lambda task: task.using(queue="a,b"), "comma"),
        (lambda task: task.using(timeout=0), "timeout"),
        (lambda task: task.using(unique=True), "unique"),
        (lambda task: task.using(when="failed"), "after"),
        (lambda task: task.using(after=[]), "empty"),
        (lambda task: task.using(after=1, when="sometimes"), "succeeded, failed, finished"),
        (lambda task: task.using(countdown=5), "no option countdown. Use delay="),
    ],
)
def test_a_bad_call_is_refused_by_name_and_stores_nothing(app, enqueue, cause):
    with pytest.raises(ArgumentError, match=cause):
        enqueue(app.task(report))
    assert set(app.admin.counts().values()) == {0}


@only_sqlite
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"retries": -1}, "retries"),
        ({"rescues": 0, "retries": 2}, "at most once"),
        ({"backoff": []}, "backoff"),
        ({"rate": "fast"}, "100/m"),
        ({"rate": "3000000000/day"}, "rate .* 2,147,483,647"),
        ({"concurrency": 0}, "concurrency"),
        ({"limit_key": "{customer_id}"}, "concurrency or rate"),
        ({"limit_key": "{client}", "concurrency": 1}, "client"),
        ({"limit_key": "customer_id", "concurrency": 1}, 'braces: "{customer_id}"'),
        ({"retry_on": "ValueError"}, "retry_on"),
        ({"max_retries": 1}, "no option max_retries. Use retries="),
        ({"bind": True}, "no option bind.*current_job"),
        ({"countdown": 1}, "no option countdown. The options"),
    ],
)
def test_a_bad_task_option_is_refused_at_registration(app, options, cause):
    with pytest.raises(ConfigurationError, match=f"report: .*{cause}"):
        app.task(**options)(report)


@only_sqlite
def test_rates_are_read_as_people_type_them(app):
    rates = [" 100 / M", "100/minute", "100 per min", "100/60s"]
    specs = [app.task(name=f"t{n}", rate=rate)(report).spec for n, rate in enumerate(rates)]
    assert {(spec.rate.count, spec.rate.period) for spec in specs} == {(100, 60)}


@only_sqlite
def test_a_name_belongs_to_one_task_and_a_direct_call_just_runs(app):
    assert app.task(name="same")(report)(1) == 1
    with pytest.raises(ConfigurationError, match="Two tasks are named same"):
        app.task(name="same")(lambda: None)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"database_url": "jobs"}, "sqlite:///jobs.db"),
        ({"database_url": "sqlite:jobs.db"}, "sqlite:///jobs.db"),
        ({"database_url": "sqlite///jobs.db"}, "sqlite:///jobs.db"),
        ({"database_url": "ann:s3cret@host/jobs.db"}, "sqlite:///jobs.db"),
        ({"database_url": "mysql://ann:s3cret@host/db"}, "mysql"),
        ({"database_url": "sqlite://"}, "in-memory"),
        ({"database_url": "sqlite://jobs.db"}, "three slashes"),
        ({"workers": 0}, "STOKER_WORKERS"),
        ({"wrokers": 2}, "Did you mean workers"),
        ({"aborted_after": 20}, "server_timeout .* longer than aborted_after"),
        ({"retention": "a week"}, "retention"),
    ],
)
def test_a_bad_setting_is_named(given, cause):
    with pytest.raises(ConfigurationError, match=cause) as refusal:
        Stoker(**given)
    assert "s3cret" not in str(refusal.value)


def test_settings_come_from_the_environment_as_people_type_them(monkeypatch):
    for name, value in {
        "QUEUES": " Mail, reports,",
        "RETENTION": "2 Days",
        "LOG_LEVEL": "DEBUG",
    }.items():
        monkeypatch.setenv(f"STOKER_{name}", value)
    settings = Settings.load()
    assert (settings.queues, settings.retention, settings.log_level) == (
        ("mail", "reports"),
        172800,
        "debug",
    )


@pytest.mark.parametrize("name", ["jobs.db", " ./my data/Jobs.SQLite3 "])
def test_the_name_of_a_sqlite_file_stands_for_its_url(name):
    assert Stoker(name).settings.url == Stoker(f"sqlite:///{name.strip()}").settings.url


@only_sqlite
@pytest.mark.parametrize(
    "method", ["delay", "apply_async", "delay_on_commit", "defer", "send", "s"]
)
def test_a_method_of_another_job_queue_points_to_enqueue(app, method):
    task = app.task(report)
    assert not hasattr(task, method)
    with pytest.raises(AttributeError, match=rf"no {method}\(\).*enqueue\("):
        getattr(task, method)(1)


@only_sqlite
def test_a_mistyped_schedule_option_and_a_method_are_refused(app):
    with pytest.raises(ConfigurationError, match=r"nightly: It has no option evry.*every"):
        app.recurring("nightly", app.task(report), kwargs={"customer_id": 1}, evry=5)

    class Mailer:
        def send(self): ...

    with pytest.raises(ConfigurationError, match="A method cannot be a task"):
        app.task(Mailer.send)


def test_a_question_mark_in_the_directory_is_no_option(tmp_path, monkeypatch):
    (directory := tmp_path / "why? 100%20#").mkdir()
    monkeypatch.chdir(directory)
    queries = ("?timeout=5", "?nolock", "?timeout=5&vfs=a/b")
    (url,) = {Stoker(f"sqlite:///jobs.db{query}").settings.url for query in queries}
    assert url == Stoker(url).settings.url == f"sqlite:///{directory}/jobs.db"


def test_a_module_may_start_with_a_digit(tmp_path, monkeypatch):
    (tmp_path / "01_demo.py").write_text("import stoker; app = stoker.Stoker('x.db', name='demo')")
    monkeypatch.syspath_prepend(tmp_path)
    assert load_app("01_demo:app").settings.name == "demo"


@only_sqlite
def test_an_enqueue_behind_the_callers_own_transaction_names_the_session(app, monkeypatch):
    monkeypatch.setattr("stoker.storage.dialects.sqlite.connections.LOCK_TIMEOUT", 0.1)
    task = app.task(report)
    task.enqueue(1)
    with closing(sqlite3.connect(app.database.dialect.path)) as own:
        own.execute("BEGIN IMMEDIATE")
        with pytest.raises(StorageError, match=r"locked\. .*session="):
            task.enqueue(2)


def test_with_no_url_the_default_file_is_named_in_a_warning(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = Stoker()
    monkeypatch.chdir(tmp_path.parent)
    with pytest.warns(UserWarning, match=str(tmp_path / "stoker.db")):
        app.task(name="nothing")(lambda: None).enqueue()
    app.close()
    assert (tmp_path / "stoker.db").exists()


def test_a_missing_driver_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(ConfigurationError, match="pip install"):
        Stoker("postgres://host/db")


@pytest.mark.parametrize(
    "spelling",
    [
        "postgres://{}",
        " PostgreSQL+psycopg2://{} ",
        "postgresql+asyncpg://{}?ssl=disable&pgbouncer=true",
    ],
)
def test_a_url_written_for_any_driver_works(postgres_url, spelling):
    for url in (spelling.format(postgres_url.partition("://")[2]), make_url(postgres_url)):
        app = Stoker(url)
        assert app.task(report).enqueue(1).state == "enqueued"
        app.close()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgres://ann:s3cret@127.0.0.1:{port}/db", "127.0.0.1"),
        ("postgres://ann:s3cret@127.0.0.1:port/db", "numeric port"),
        ("postgres://ann:s3@cret@127.0.0.1:{port}/db", "%40"),
        ("sqlite:///{directory}/missing/jobs.db", "directory does not exist"),
        ("sqlite:///{directory}/text.db", "not a database"),
    ],
)
def test_a_database_that_cannot_be_used_is_named_without_its_password(tmp_path, url, cause):
    (tmp_path / "text.db").write_text("Dear diary, " * 100)
    app = Stoker(url.format(port=free_port(), directory=tmp_path))
    with pytest.raises((StorageError, ConfigurationError), match=cause) as refusal:
        app.task(report).enqueue(1)
    assert "cret" not in str(refusal.value)


@only_sqlite
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["server", "nowhere:app"], "no module nowhere"),
        (["server", "shop:ap"], "Did you mean shop:app"),
        (["server", "shop:time"], "not a Stoker"),
        (["server", "shop:app", "--workers", "0"], "workers"),
        (
            ["server", "shop:app", "--database", "postgres://127.0.0.1:{free}/x"],
            "Cannot use the database",
        ),
        (["run", "shop:app", "--port", "{taken}"], "port {taken}: Address already in use"),
        (["demo", "--port", "{taken}"], "already in use"),
    ],
)
def test_a_command_that_cannot_start_says_why(project, arguments, cause):
    project.define("", name="shop")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = {"taken": taken.getsockname()[1], "free": free_port()}
        code, output = project.run(*(each.format(**ports) for each in arguments))
    assert code == 1
    assert cause.format(**ports) in output
    assert "Traceback" not in output


def test_defining_an_app_and_asking_for_help_load_nothing_heavy(sqlite_url):
    script = (
        f"import sys, stoker.cli; early = set(sys.modules); stoker.Stoker({sqlite_url!r});"
        "print('pydantic' in early, {'fastapi', 'alembic', 'sqlalchemy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False set()\n"


@only_sqlite
def test_an_annotation_that_only_type_checkers_can_see_is_named(app):
    def close_month(month: "Month"): ...  # noqa: F821

    with pytest.raises(ArgumentError, match=r"month=.* Month is not defined.*TYPE_CHECKING"):
        app.task(close_month).enqueue(datetime.now(UTC))


@only_sqlite
def test_retry_on_takes_any_callable_test(app):
    app.task(name="picky", retry_on=operator.attrgetter("args"))(report)
    delay_before_retry = app.registry.tasks["picky"].delay_before_retry
    assert delay_before_retry(ValueError(), 1)[0] is None
    assert delay_before_retry(ValueError("again"), 1)[0] > 0


@only_sqlite
def test_a_malformed_limit_key_is_refused_for_a_task_that_takes_any_keyword(app):
    with pytest.raises(ConfigurationError, match="malformed"):
        app.task(name="open", concurrency=1, limit_key="{a[0]}")(lambda **given: None)


@only_sqlite
@pytest.mark.parametrize(
    ("error", "delay"),
    [
        (Retry(30), 30),
        (Retry(timedelta(minutes=1)), 60),
        (Retry("busy"), 5),
        (ExceptionGroup("", [ExceptionGroup("", [Retry(after=30)])]), 30),
        (ExceptionGroup("", [ConnectionError(), Fail()]), None),
        (ExceptionGroup("", [ValueError(), ConnectionResetError()]), 5),
        (ExceptionGroup("", [ValueError()]), None),
    ],
    ids=repr,
)
def test_an_error_controls_the_retry_however_it_is_written_or_grouped(app, error, delay):
    app.task(name="steered", backoff=5, retry_on=ConnectionError)(report)
    assert app.registry.tasks["steered"].delay_before_retry(error, 1) == (delay, "")


@only_sqlite
def test_a_retry_without_a_message_names_its_cause_and_hides_secrets(app):
    @app.task(name="mail", retries=0)
    def mail(password: str, reason: str = ""):
        raise Retry(reason, after=1) from ConnectionError(f"refused {password}")

    with isolated(app) as jobs:
        bare, explained = mail.enqueue("correct-horse"), mail.enqueue("correct-horse", "busy")
        jobs.run()
        with pytest.raises(JobFailed, match=r"Retry: ConnectionError: refused (?!correct)"):
            bare.wait()
        with pytest.raises(JobFailed, match=r"Retry: busy$"):
            explained.wait()
