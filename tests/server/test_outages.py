"""A database that goes away, freezes, loses replies, fills up or sits behind a pooler."""

import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import psycopg
import pytest

from stoker import StorageError
from tests.support import hanging
from tests.support.address import Address
from tests.support.hanging import Hanging, reaches, story
from tests.support.machine import free_port, program, until
from tests.support.postgres import OWNER, Postgres
from tests.support.processes import all_end, descendants
from tests.support.project import QUICK_RECOVERY, Project
from tests.support.proxy import Proxy

pytestmark = pytest.mark.slow

TASKS = (
    hanging.TASKS
    + """
@app.task(retries=0)
def once(label: str, fail: bool = False):
    mark("once", label)
    if fail:
        raise ValueError(label.upper())
    return label.upper()

@app.task(concurrency=1, retries=0)
def exclusive(how: str, key: str):
    return hang(how, key)

@app.task
async def weigh(load: str):
    return len(load)

@app.task
def tick():
    mark("tick", current_job().due_at.timestamp())
"""
)
SCHEDULE = "app.recurring('tick', tick, every=1)\n"


def server_through(proxy, project):
    return project.server("--database", proxy.route(project.url))


def assert_each_ran_once(project, count):
    until(lambda: project.module.app.admin.counts()["succeeded"] == count, timeout=60)
    labels = project.marks("once")
    assert len(labels) == len(set(labels)) == count


def test_servers_ride_out_a_database_that_is_down_for_longer_than_their_timeout(tmp_path):
    with Postgres() as postgres:
        project = Project(tmp_path, postgres.create_database())
        try:
            admin = project.define(TASKS + SCHEDULE, **QUICK_RECOVERY).app.admin
            servers = [project.server(), project.server()]
            finishing, running = (
                Hanging(project, "held_until_released", project.module.plain).started()
                for _ in range(2)
            )
            postgres.stop()
            project.release(finishing.key)
            time.sleep(QUICK_RECOVERY["server_timeout"] + 1)
            postgres.start()
            back_at = time.time()

            assert finishing.job.wait(30) == "finished"
            watched_enough = back_at + QUICK_RECOVERY["server_timeout"] + 1
            until(lambda: any(float(due) > watched_enough for due in project.marks("tick")))
            project.release(running.key)
            assert running.job.wait(30) == "finished"
            assert story(project, finishing.job) == story(project, running.job) == ["succeeded"]
            assert [each.status for each in admin.servers()] == ["alive", "alive"]
            assert [server.stop() for server in servers] == [0, 0]
        finally:
            project.close()


def test_a_frozen_database_turns_health_bad_and_holds_up_no_deadline(remote, proxy):
    remote.define(TASKS, shutdown_timeout=0.2, stop_grace=1)
    server = server_through(proxy, remote)
    health = ("health", "--database", proxy.route(remote.url))
    assert remote.run(*health)[0] == 0
    running = Hanging(remote, "sleep").started()
    timed = Hanging(remote, "sleep", timeout=1).started()
    proxy.freeze()
    code, output = remote.run(*health)
    assert (code, "does not answer" in output) == (1, True)
    timed.assert_stopped()

    processes = descendants(server)
    assert server.stop(timeout=10) == 1
    assert "did not take the last results" in server.output
    running.assert_stopped()
    all_end(processes)


def test_a_server_that_is_cut_off_gives_up_its_slots_before_another_takes_them(remote, proxy):
    tasks = remote.define(TASKS, **QUICK_RECOVERY)
    cut_off = server_through(proxy, remote)
    limited = Hanging(remote, "detached_child", tasks.exclusive).started()
    unlimited = Hanging(remote, "sleep").started()
    remote.server()
    proxy.freeze()
    assert limited.job.wait(30) == unlimited.job.wait(30) == "finished"
    assert limited.marks == ["start", "start", "finally"]
    assert not unlimited.is_gone()

    proxy.thaw()
    cut_off.wait_for("declared dead")
    until(unlimited.is_gone)
    until(lambda: sum(each.status == "alive" for each in tasks.app.admin.servers()) == 2)
    assert story(remote, limited.job) == story(remote, unlimited.job) == ["lost", "succeeded"]


@pytest.mark.skipif(sys.platform != "linux", reason="TCP_USER_TIMEOUT is Linux's")
@pytest.mark.parametrize("fault", ["one TCP connection stalls", "a local server freezes"])
def test_jobs_whose_claim_is_never_read_go_to_another_server(remote, postgres, fault):
    tasks = remote.define(TASKS, **QUICK_RECOVERY)
    is_local = fault == "a local server freezes"
    # More than the buffers on the way hold, so that the claim does not get as far as its commit.
    jobs = tasks.weigh.enqueue_many([{"load": "heavy" * 200_000}] * 20)
    with Proxy(postgres.port, postgres.directory if is_local else None) as proxy:
        proxy.stall_at_reply("heavy")
        server_through(proxy, remote)
        until(lambda: proxy.has_stalled)
        if is_local:
            proxy.freeze()
        remote.server()
        assert {job.wait(30) for job in jobs} == {1_000_000}


def test_a_commit_whose_reply_is_lost_neither_strands_nor_repeats_a_job(remote, proxy):
    tasks = remote.define(TASKS)
    admin = tasks.app.admin
    server_through(proxy, remote)

    # Only a claim's reply holds a job's arguments.
    proxy.lose_commit_reply("claimed 0")
    for job in tasks.once.enqueue_many([{"label": f"claimed {n}"} for n in range(5)]):
        job.wait(30)
        assert story(remote, job) == ["succeeded"]
    assert proxy.replies_lost == 1

    for fail, state in ((False, "succeeded"), (True, "failed")):
        proxy.lose_commit_reply(f"outcome {state}".upper())
        job = tasks.once.enqueue(f"outcome {state}", fail)
        reaches(job, state)
        # Results are stored in order, so the second try is over once this one is in.
        reaches(tasks.once.enqueue(f"after {state}"), "succeeded")
        assert [each.kind for each in admin.job(job.id).history] == ["created", "started", state]
    assert (proxy.replies_lost, len(remote.marks("once"))) == (3, 9)


PRODUCER = """
import sys, {module} as tasks
print("producing", flush=True)
for number in range(100):
    tasks.once.enqueue(f"{{sys.argv[1]}} {{number}}")
    tasks.time.sleep(0.01)
"""


def test_many_processes_share_one_sqlite_file_with_an_outsider_who_holds_its_lock(local):
    import httpx2

    tasks = local.define(TASKS, **QUICK_RECOVERY)
    port = free_port()
    local.server()
    local.start("run", f"{tasks.__name__}:app", "--port", port, "--auth", "local").wait_for(
        f":{port}"
    )
    until(lambda: len(tasks.app.admin.servers()) == 2)
    script = PRODUCER.format(module=tasks.__name__)
    producers = [local.spawn([sys.executable, "-c", script, name]) for name in "abcd"]
    until(lambda: local.marks("once"))
    with local.sqlite() as outsider:
        outsider.execute("BEGIN IMMEDIATE")
        page = httpx2.get(f"http://127.0.0.1:{port}/jobs/succeeded", trust_env=False, timeout=30)
        time.sleep(QUICK_RECOVERY["server_timeout"] + 1)
        outsider.rollback()
        assert page.status_code == 200
        assert [producer.popen.wait(60) for producer in producers] == [0] * 4
        assert_each_ran_once(local, 400)
        assert outsider.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert not any(server.died for server in tasks.app.admin.servers())


@pytest.fixture
def pooled_url(remote, postgres):
    port = free_port()
    config = postgres.directory / f"pgbouncer-{port}.ini"
    config.write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=stoker\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n"
    )
    as_user = ["--user", OWNER] if OWNER else []
    remote.spawn([program("pgbouncer", "pgbouncer"), *as_user, config]).wait_for("process up")
    return remote.url.replace(f":{postgres.port}/", f":{port}/")


def test_everything_works_through_pgbouncer_in_transaction_mode(remote, pooled_url):
    remote.url = pooled_url
    tasks = remote.define(TASKS + SCHEDULE)
    servers = [remote.server(), remote.server()]
    with tasks.app.batch("pooled") as batch:
        tasks.once.using(batch=batch).enqueue_many([{"label": str(n)} for n in range(200)])
    tasks.once.using(after=batch, unique="last").enqueue("last").wait(30)
    assert sorted(remote.marks("once")) == sorted([*map(str, range(200)), "last"])
    limited = Hanging(remote, "sleep", tasks.exclusive).started()
    tasks.app.admin.requeue([limited.job.id])
    assert limited.job.wait(30) == "finished"
    until(lambda: remote.marks("tick"))
    for server in servers:
        assert server.stop() == 0
        assert "ERROR" not in server.output


def test_behind_pgbouncer_a_schema_is_kept_and_a_silent_connection_given_up(remote, pooled_url):
    with Address(urlsplit(pooled_url).port) as address:
        remote.url = f"{address.route(pooled_url)}?schema=shop&pgbouncer=true"
        once = remote.define(TASKS).once
        assert once.enqueue("before").state == "enqueued"
        address.silence()
        with pytest.raises(StorageError, match="went silent"):
            once.enqueue("during")
        assert once.enqueue("after").state == "enqueued"


def test_an_enqueue_waits_while_pgbouncer_has_no_backend_to_spare(remote, pooled_url):
    remote.url = f"{pooled_url}?connect_timeout=2"
    once = remote.define(TASKS).once
    with ThreadPoolExecutor(1) as thread:
        with ExitStack() as holders:
            for _ in range(3):
                holders.enter_context(psycopg.connect(pooled_url)).execute("SELECT 1")
            waiting = thread.submit(once.enqueue, "late")
            until(lambda: waiting.done() or once.app.database.dialect._pool.database_is_full)
        assert waiting.result(30).state == "enqueued"


def test_an_enqueue_that_loses_its_connection_raises_one_clear_error(remote, proxy, caplog):
    remote.url = proxy.route(remote.url)
    once = remote.define(TASKS).once
    once.enqueue("before")
    proxy.freeze()
    with ThreadPoolExecutor(1) as thread:
        cut_short = thread.submit(once.enqueue, "during")
        until(lambda: proxy.is_holding_back)
        proxy.drop_connections()
        proxy.thaw()
        assert isinstance(cut_short.exception(30), StorageError)
    assert not caplog.records
    assert once.enqueue("after").state == "enqueued"


def test_a_server_reconnects_when_its_connections_are_ended(remote):
    tasks = remote.define(TASKS)
    remote.server()
    with psycopg.connect(remote.url, autocommit=True) as connection:
        ended = connection.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        ).fetchall()
    assert ended
    tasks.once.enqueue("after").wait(30)


FILLING = """
import itertools, resource, {module} as tasks
from stoker import StorageError
resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, resource.RLIM_INFINITY))
try:
    for number in itertools.count():
        tasks.once.enqueue(f"{{number}} " + "x" * 10_000)
        tasks.mark("acknowledged")
except StorageError as error:
    print(error)
resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
tasks.once.enqueue("freed")
tasks.mark("acknowledged")
"""


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Only Linux has prlimit.")
def test_a_full_disk_refuses_new_jobs_clearly_loses_none_and_work_resumes(local):
    tasks = local.define(TASKS, **QUICK_RECOVERY)
    server = local.server()
    running = Hanging(local, "held_until_released", tasks.plain).started()
    # Its log is smaller than this, and the database's write-ahead log is already longer.
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
    local.release(running.key)
    server.wait_for("Cannot store results")

    producer = local.spawn([sys.executable, "-c", FILLING.format(module=tasks.__name__)])
    assert producer.popen.wait(60) == 0
    assert f"Cannot use the database {local.url}: disk" in producer.output

    for pid in [server.pid, *descendants(server)]:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    acknowledged = len(local.marks("acknowledged"))
    until(lambda: tasks.app.admin.counts()["succeeded"] == acknowledged + 1)
    assert len(set(local.marks("once"))) == len(local.marks("once")) == acknowledged > 1
    assert story(local, running.job) == ["succeeded"]
    with local.sqlite() as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


NO_SPACE = """
CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN RAISE 'No space left on device' USING ERRCODE = 'disk_full'; END $$;
CREATE TRIGGER no_space BEFORE INSERT OR UPDATE ON stoker_jobs EXECUTE FUNCTION no_space()
"""


def test_postgresql_reporting_a_full_disk_refuses_new_jobs_and_loses_none(remote):
    tasks = remote.define(TASKS)
    server = remote.server()
    running = Hanging(remote, "held_until_released", tasks.plain).started()
    with psycopg.connect(remote.url, autocommit=True) as connection:
        connection.execute(NO_SPACE)
        remote.release(running.key)
        server.wait_for("Cannot store results")
        with pytest.raises(StorageError, match="No space left"):
            tasks.once.enqueue("refused")
        connection.execute("DROP FUNCTION no_space CASCADE")
    tasks.once.enqueue("freed").wait(30)
    assert running.job.wait(30) == "finished"
    assert (story(remote, running.job), remote.marks("once")) == (["succeeded"], ["freed"])
