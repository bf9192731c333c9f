"""Settings that come after the tasks, as in an app factory."""

import warnings
from contextlib import closing

import pytest

from stoker import ConfigurationError, JobFailed, Stoker
from stoker.testing import isolated


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings(action="error"), closing(Stoker()) as app:
        yield app
    assert not (tmp_path / "stoker.db").exists()


def test_tasks_that_were_declared_earlier_follow_the_settings(app, database_url):
    def unlock(pin: str, notes: str): ...

    usual, own = app.task(unlock), app.task(name="own", retries=7, timeout=1)(lambda: None)
    urgent = usual.using(priority=5)
    app.configure(database_url=database_url, retries=2, timeout="1m")
    app.configure(secret_names=["pin"])
    assert [(task.spec.retries, task.spec.timeout) for task in (usual, own)] == [(2, 60), (7, 1)]

    job = urgent.enqueue("4321-8765", "long " * 2000)
    with closing(Stoker(database_url)) as reader:
        assert "4321-8765" not in repr([reader.admin.job(job.id), reader.admin.jobs().items])


def test_the_database_changes_after_its_first_use_only_on_purpose(app, tmp_path):
    task = app.task(name="nothing")(lambda: None)
    for _ in range(2):
        app.configure(tmp_path / "first.db")
        task.enqueue()
    with pytest.raises(ConfigurationError, match=r"already used .*first\.db"):
        app.configure(tmp_path / "second.db", retries=1)
    assert (task.enqueue().id, app.settings.retries) == (3, 10)
    app.close()
    app.configure(tmp_path / "second.db")
    assert task.enqueue().id == 1


def test_a_refused_change_changes_nothing(app):
    first = app.task(name="first")(lambda: None)
    app.task(name="retried", retries=3)(lambda: None)
    with pytest.raises(ConfigurationError, match="Task retried: rescues=0"):
        app.configure(rescues=0)
    with pytest.raises(ConfigurationError, match="Did you mean workers"):
        app.configure(wokers=3)
    assert (first.spec.rescues, app.settings.rescues) == (3, 3)


def test_a_commands_flags_win_even_over_a_later_call(app, tmp_path):
    app.override(database_url=tmp_path / "flag.db", workers=None)
    app.configure(tmp_path / "factory.db", workers=3)
    assert (app.settings.url, app.settings.workers) == (f"sqlite:///{tmp_path}/flag.db", 3)


def test_a_factory_that_runs_inside_a_test_cannot_leave_the_throwaway_database(app):
    task = app.task(name="fails")(lambda: 1 / 0)
    with isolated(app) as jobs:
        app.configure("postgres://127.0.0.1:1/production", retries=0)
        job = task.enqueue()
        assert (jobs.run(), job.state) == ([job], "failed")
        with pytest.raises(JobFailed, match="ZeroDivisionError"):
            job.wait()
    assert app.settings.url.endswith("/production")
