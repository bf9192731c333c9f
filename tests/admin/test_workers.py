"""Why a job waits for a worker or a thread, and which option is suggested."""

import json

import pytest
from sqlalchemy import update

from stoker.admin.alerts.conditions import read_conditions
from stoker.runtime import context
from stoker.storage.queue import servers
from stoker.storage.schema.queue import servers as table
from stoker.values.servers import PoolSummary, WorkerReport
from stoker.values.states import Isolation
from tests.admin.test_consequences import effects
from tests.admin.test_diagnosis import why

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def worker(status="busy", mode="plain", **more):
    report = WorkerReport(41, status, mode, None, None, int(status == "busy"), [], seconds=1)
    return report._replace(**more)


def beat(scene, server, *workers, threads=0, start_seconds=0.3):
    busy = sum((each.status, each.mode) == ("busy", "plain") for each in workers)
    summary = PoolSummary.of(workers, threads, start_seconds)
    with scene.writing() as tx:
        servers.beat(tx, server.id, busy, 0, (), workers, summary)


def rewrite(scene, server, **columns):
    with scene.writing() as tx:
        tx.execute(update(table).where(table.c.id == server.id).values(columns))


def on_linux(scene, server, is_linux=True):
    settings = server.pool_settings._replace(can_preload=is_linux)
    rewrite(scene, server, pool_settings=json.dumps(settings))
    return server


def test_threaded_job_needs_a_thread_unless_it_runs_in_its_own_process(scene):
    call = scene.task("call", threaded=True)
    once = scene.task("once", threaded=True, rescues=0)
    server = scene.server(workers=1, threads=2)
    scene.start(scene.send.enqueue(), server)
    job, crashed = call.enqueue(), call.enqueue()
    scene.overwrite(crashed, handling=Isolation.OWN_PROCESS.value)
    assert why(scene, job).code == "in_line"
    for alone in (crashed, once.enqueue()):
        assert why(scene, alone).sentence.startswith("The only worker is busy. This job runs in a")

    for _ in range(2):
        scene.start(call.enqueue(), server)
    assert why(scene, job).sentence == "All 2 threads are busy."
    assert why(scene, job).remedy.endswith("raise --threads.")

    hung = worker("retiring", "threaded", hung=1)
    beat(scene, server, worker(), hung, worker("starting"), threads=2)
    assert why(scene, job).code == "workers_starting"
    assert scene.admin.servers()[0].busy_threads == scene.admin.headline().busy_threads == 1


def test_a_server_of_the_first_release_has_no_threads_and_gets_no_advice(scene):
    call = scene.task("call", threaded=True, queue="calls")
    server = scene.server(workers=2)
    rewrite(scene, server, revision=None, pool_settings=None)
    for _ in range(2):
        scene.start(scene.send.enqueue(), server)
    assert str(why(scene, call.enqueue())).endswith("add a server or raise --workers.")
    assert scene.admin.servers()[0].threads == 0


def test_queue_with_all_its_workers_waits_while_others_are_free(scene):
    call = scene.task("call", threaded=True, queue="reports")
    first = scene.server("a:1", workers=5, queue_workers={"reports": 2})
    plain, threaded = scene.report.enqueue(1), call.enqueue()
    holders = [scene.report.enqueue(2), call.enqueue()]
    for job in (*holders, scene.send.enqueue()):
        scene.start(job, first)
    found = why(scene, plain)
    assert found.sentence == "All 2 workers that queue_workers allows for reports are busy."
    assert scene.found(found.links[0].target, "processing") == [job.id for job in holders]
    assert why(scene, threaded).code == why(scene, scene.send.enqueue()).code == "in_line"

    # A worker that takes no more jobs counts until it has exited.
    beat(scene, first, worker(queue="reports"), worker("retiring", "threaded", queue="reports"))
    assert "queue_workers" in why(scene, threaded).sentence

    assert [queue.queue_workers for queue in scene.admin.queues()] == [None, 2]
    second = scene.server("b:1", workers=1)
    assert [queue.queue_workers for queue in scene.admin.queues()] == [None, None]
    assert why(scene, plain).code == "in_line"
    scene.start(scene.send.enqueue(), second)
    assert str(why(scene, plain)) == (
        "All 2 workers that queue_workers allows for reports are busy on a:1. "
        "The only worker is busy on b:1. It moves up as jobs finish. "
        "To go faster, add a server or raise queue_workers or --workers."
    )


def test_job_waits_for_a_starting_worker_unless_another_can_take_it(scene):
    call = scene.task("call", threaded=True)
    server = scene.server(queue_workers={"reports": 1})
    jobs = (scene.send.enqueue(), scene.report.enqueue(1), call.enqueue())

    def starting(*others):
        beat(scene, server, worker("starting"), *others)
        return [why(scene, job).code == "workers_starting" for job in jobs]

    assert starting() == starting(worker()) == [True, True, True]
    assert starting(worker("idle")) == [False, False, False]
    assert starting(worker("idle", queue="reports")) == [True, False, True]
    assert starting(worker("busy", "threaded")) == [True, True, False]

    beat(scene, server, worker("idle"))
    scene.start(scene.send.enqueue(), server)
    assert why(scene, jobs[0]).code == "workers_starting"


def test_preload_is_suggested_only_where_it_would_shorten_a_slow_start(scene, monkeypatch):
    job = scene.send.enqueue()
    monkeypatch.setattr(context.process, "import_seconds", 0.1)

    def is_suggested(seconds, is_linux=True, **settings):
        server = on_linux(scene, scene.server(**settings), is_linux)
        beat(scene, server, worker("starting", seconds=seconds))
        found = why(scene, job)
        scene.admin.quiet_server(server.id)
        assert found.sentence == "1 worker is still starting."
        return "preload=True" in found.remedy

    assert is_suggested(5)
    assert not is_suggested(1)
    assert not is_suggested(5, preload=True)
    assert not is_suggested(5, is_linux=False)
    monkeypatch.setattr(context.process, "import_seconds", 0.8)
    assert is_suggested(0)
    scene.app.on_worker_start(lambda: None)
    assert is_suggested(2)
    assert not is_suggested(60)


def test_preload_is_suggested_for_a_full_pool_only_while_it_loses_workers(scene):
    server, job = on_linux(scene, scene.server(workers=1)), scene.send.enqueue()
    for is_replacing in (False, True):
        summary = PoolSummary.of([worker()], 0, 5)._replace(is_replacing=is_replacing)
        rewrite(scene, server, pool_summary=json.dumps(summary))
        assert ("preload=True" in why(scene, job).remedy) == is_replacing


def test_threads_are_suggested_for_the_tasks_that_wait_and_could_use_them(scene):
    scene.task("once", rescues=0)
    scene.task("call", threaded=True)
    server, job = scene.server(workers=3), scene.send.enqueue()

    def named(*tasks):
        beat(scene, server, *(worker(waits_in=task) for task in tasks))
        return [link.target for link in why(scene, job).links if link.kind == "task"]

    assert named("shop.report", "shop.report", None) == ["shop.report"]
    assert "threaded=True" in why(scene, job).remedy
    assert named("shop.report", None, None) == named("once", "call", "shop.report") == []
    assert named("shop.report", "shop.report") == []

    def is_suggested(*workers):
        beat(scene, server, *workers)
        return "threaded=True" in why(scene, job).remedy

    waiting = worker(waits_in="shop.report", cpu=1)
    assert is_suggested(waiting, worker("starting"))
    assert is_suggested(*[waiting._replace(status="idle", seconds=0.01)] * 3)
    assert not is_suggested(*[waiting._replace(cpu=12)] * 10)


def test_threads_are_suggested_for_a_queue_whose_own_workers_all_wait(scene):
    server = scene.server(workers=9, queue_workers={"reports": 1})
    beat(scene, server, worker(queue="reports", waits_in="shop.report"), worker(), worker())
    assert "threaded=True" in why(scene, scene.report.enqueue(1)).remedy


def test_more_threads_are_not_suggested_when_their_worker_uses_a_whole_core(scene):
    job = scene.task("call", threaded=True).enqueue()
    server = scene.server(threads=2)
    for cpu in (5, 98):
        beat(scene, server, worker(mode="threaded", running=2, cpu=cpu), threads=2)
        assert ("raise --threads" in why(scene, job).remedy) == (cpu == 5)


def test_a_backlog_behind_another_queue_gives_a_hint_and_no_alert(scene):
    server = scene.server(workers=2)
    for n in range(2):
        scene.start(scene.report.enqueue(n), server)
    beat(scene, server, worker(), worker())
    same, other = scene.report.enqueue(3), scene.send.enqueue()
    assert "queue_workers" not in str(why(scene, same))
    assert 'queue_workers={"reports": 1}' in why(scene, other).remedy

    now = scene.admin.now().timestamp()
    scene.overwrite(other, due_at=now + 600)
    assert scene.admin.attention() == []
    scene.overwrite(other, due_at=now - 30)
    [hint] = scene.admin.attention()
    assert (hint.key, hint.severity, hint.jobs) == ("backlog:queue_workers", "hint", 1)
    assert read_conditions(scene.admin)[1] == {}


def test_stopping_a_threaded_job_promises_no_prompt_end(scene):
    call = scene.task("call", threaded=True, timeout=600)
    late, running, plain = call.enqueue(), call.enqueue(), scene.send.enqueue()
    scene.start(late, ago=700)
    scene.start(running)
    scene.start(plain)
    assert (why(scene, late).code, why(scene, running).code) == ("stopping", "running")
    assert why(scene, late).sentence.startswith("It timed out after 10 min")

    assert effects(scene, "requeue", running, plain) == {"waits_for_thread": [running.id]}
    assert effects(scene, "delete", running, plain)["waits_for_thread"] == [running.id]
    scene.admin.delete([running.id, plain.id])
    told = ["for up to 5 min" in why(scene, job).remedy for job in (late, running, plain)]
    assert told == [True, True, False]
