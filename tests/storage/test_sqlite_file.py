"""The SQLite file as an administrator meets it: copied, deleted, or touched by another user."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from stoker import Stoker, StorageError
from tests.support.machine import until
from tests.support.project import QUICK_RECOVERY

pytestmark = pytest.mark.slow

TASKS = """
@app.task
def echo(number: int):
    return number
"""


def file_of(project):
    return Path(project.url.removeprefix("sqlite:///"))


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_stopped_server_leaves_a_file_that_is_whole_by_itself(local, tmp_path, stop):
    tasks = local.define(TASKS)
    # Whether or not the tests run under nohup.
    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        server = local.server()
    finally:
        signal.signal(signal.SIGHUP, previous)
    for job in tasks.echo.enqueue_many([{"number": n} for n in range(20)]):
        job.wait(30)
    tasks.app.close()
    assert server.stop(stop) == 0
    assert not Path(f"{file_of(local)}-wal").exists()
    copy = Stoker(shutil.copy(file_of(local), tmp_path / "copy.db"))
    assert copy.admin.counts()["succeeded"] == 20


def test_a_file_that_is_deleted_while_in_use_is_reported_and_begun_anew(local):
    tasks = local.define(TASKS, **QUICK_RECOVERY)
    server = local.server()
    assert tasks.echo.enqueue(1).wait(30) == 1
    file_of(local).unlink()
    # A process looks at its file at most every 10 ms.
    time.sleep(0.02)
    server.wait_for("deleted or replaced")
    with pytest.raises(StorageError, match="deleted or replaced"):
        tasks.echo.enqueue(2)
    until(lambda: tasks.app.admin.servers())
    assert tasks.echo.enqueue(3).wait(30) == 3


def test_a_deleted_file_is_logged_even_if_the_error_is_swallowed(tmp_path, caplog):
    app = Stoker(tmp_path / "jobs.db")
    app.admin.counts()
    (tmp_path / "jobs.db").unlink()
    time.sleep(0.02)
    with pytest.raises(StorageError):
        app.admin.counts()
    assert app.admin.counts()["enqueued"] == 0
    assert caplog.text.count("jobs.db was deleted or replaced") == 1


def test_the_lock_file_is_as_open_as_the_database(tmp_path):
    path = tmp_path / "jobs.db"
    path.touch()
    path.chmod(0o660)
    previous = os.umask(0o077)
    try:
        Stoker(path).admin.counts()
    finally:
        os.umask(previous)
    assert Path(f"{path}-lock").stat().st_mode & 0o777 == 0o660
