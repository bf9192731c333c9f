import asyncio
from contextvars import copy_context
from types import SimpleNamespace

import pytest

from stoker import JobFailed, NotFound, Stoker, current_job
from stoker.job import Job
from stoker.runtime import context
from stoker.storage.database import Database
from stoker.testing import isolated


def test_cancel_deletes_a_waiting_job_stops_a_running_one_and_leaves_a_finished_one(scene):
    succeeded, failed = scene.send.enqueue(), scene.failed()
    scene.succeed(succeeded)
    running = scene.send.enqueue()
    run = scene.start(running)
    waiting = scene.send.using(delay="1h").enqueue()
    jobs = (waiting, running, succeeded, failed)
    assert [job.cancel() for job in jobs] == [True, True, False, False]
    assert [job.state for job in jobs] == ["deleted", "processing", "succeeded", "failed"]
    assert not any(asyncio.run(job.cancel_async()) for job in jobs)
    scene.finish(run)
    assert running.state == "deleted"
    # The rule is applied under the row's lock, for a job that finishes just before that.
    assert scene.admin.cancel([succeeded.id]).skipped == [
        (succeeded.id, "It is already succeeded.")
    ]
    (entry,) = scene.admin.audit(f"job:{waiting.id}").items
    assert (entry.action, entry.via) == ("delete", "python")
    for use in (Job.cancel, lambda job: job.progress):
        with pytest.raises(NotFound):
            use(Job(scene.app, 999))


def test_progress_and_cancel_work_in_an_isolated_test():
    app = Stoker()

    @app.task
    def export():
        current_job().progress(3, 4)
        seen.append(app.job(current_job().id).progress)

    seen = []
    with isolated(app) as jobs:
        job, unwanted = export.enqueue(), export.enqueue()
        assert job.progress is None
        assert unwanted.cancel()
        assert jobs.run() == [job]
        assert [(each.done, each.total) for each in (*seen, job.progress)] == [(3, 4), (3, 4)]
        with pytest.raises(JobFailed, match="was deleted"):
            unwanted.wait()


def test_a_threaded_job_cannot_be_interrupted_while_it_loads_storage(sqlite_url, monkeypatch):
    job, shields = current_job(), []
    job.is_threaded = True
    monkeypatch.setattr(Database, "__init__", lambda *_, **__: shields.append(job.shields))
    monkeypatch.setattr(Database, "callers", SimpleNamespace(), raising=False)
    variables = copy_context()
    variables.run(context.running.set, job)
    variables.run(lambda: Stoker(sqlite_url).database)
    assert (shields, job.shields) == ([1], 0)
