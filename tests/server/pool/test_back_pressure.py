"""Real servers whose jobs produce more than the database takes."""

import sys
from pathlib import Path

import psycopg
import pytest

from tests.support.machine import until
from tests.support.project import QUICK_RECOVERY

TASKS = """
    @app.task(timeout=5, retries=0)
    async def export(number: int) -> str:
        while not (HERE / "export.open").exists():
            await asyncio.sleep(0.05)
        mark("export")
        return "x" * 1_000_000

    @app.task
    def double(number: int) -> int:
        return 2 * number
"""
REFUSE_SUCCESS = """
    CREATE TRIGGER refuse BEFORE UPDATE ON stoker_jobs WHEN new.state = 'succeeded'
    BEGIN SELECT RAISE(ABORT, 'Refused'); END
"""


def peak_megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the peak memory from /proc.")
def test_workers_wait_while_results_cannot_be_stored_and_no_job_times_out(remote):
    tasks = remote.define(TASKS)
    admin = tasks.app.admin
    server = remote.server()
    before = peak_megabytes(server.pid)
    jobs = tasks.export.enqueue_many([{"number": number} for number in range(100)])
    until(lambda: admin.counts()["processing"] == 100)
    with psycopg.connect(remote.url) as outsider:
        outsider.execute("LOCK stoker_jobs IN SHARE MODE")
        remote.release("export")
        until(lambda: admin.job(jobs[-1].id).runs[-1].duration > 6)
        assert len(remote.marks("export")) < 30
    until(lambda: admin.counts()["succeeded"] == 100)
    assert len(remote.marks("export")) == 100
    assert peak_megabytes(server.pid) - before < 70


def test_a_server_that_cannot_store_results_says_so_and_claims_nothing(local):
    tasks = local.define(TASKS, **QUICK_RECOVERY)
    admin = tasks.app.admin
    server = local.server()
    with local.sqlite() as connection:
        connection.execute(REFUSE_SUCCESS)
        first = tasks.double.enqueue(1)
        server.wait_for("Cannot store results")
        second = tasks.double.enqueue(2)
        until(lambda: any("cannot store results" in each.sentence for each in admin.attention()))
        assert (first.state, second.state) == ("processing", "enqueued")
        connection.execute("DROP TRIGGER refuse")
    assert (first.wait(30), second.wait(30)) == (2, 4)
