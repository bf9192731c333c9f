import pytest
from sqlalchemy import event

from stoker.storage.queue import limits


def why(scene, job):
    """The job's own page and its list must agree."""
    diagnosis = scene.admin.job(job.id).diagnosis
    (listed,) = scene.admin.jobs(query=f"#{job.id}").items
    assert (diagnosis and diagnosis.code) == (listed.diagnosis and listed.diagnosis.code)
    return diagnosis


def targets(diagnosis):
    return [(link.kind, link.target) for link in diagnosis.links]


def test_finished_jobs_have_no_diagnosis(scene):
    assert why(scene, scene.failed()) is None
    assert why(scene, scene.succeed(scene.send.enqueue())) is None


def test_no_server_names_the_database(scene):
    scene.server(silent_for=60)
    found = why(scene, scene.send.enqueue())
    assert found.code == "no_server"
    assert scene.database.location in found.sentence


def test_unserved_queue_names_the_option_that_serves_it(scene):
    scene.server(queues=["default"])
    found = why(scene, scene.report.enqueue(1))
    assert found.code == "unserved_queue"
    assert str(found) == "No live server listens on reports. Start one with --queues reports"


def test_queue_whose_only_server_is_quiet_is_unserved(scene):
    server = scene.server()
    scene.admin.quiet_server(server.id)
    found = why(scene, scene.send.enqueue())
    assert (found.code, targets(found)) == ("unserved_queue", [("server", str(server.id))])
    assert "quiet" in found.sentence


def test_task_is_unknown_until_a_server_of_its_queue_has_it(scene):
    scene.server()
    job = scene.task("new").enqueue()
    scene.server(queues=["reports"])
    assert why(scene, job).code == "unknown_task"
    scene.server()
    assert why(scene, job).code == "in_line"


def test_a_task_that_a_server_knows_by_a_longer_name_is_pointed_out(scene):
    scene.task("shop.jobs.greet")
    scene.server()
    job = scene.task("jobs.greet").enqueue()
    assert why(scene, job).remedy.startswith("A server knows shop.jobs.greet.")


def test_busy_workers_link_to_what_holds_them(scene):
    server = scene.server(workers=2)
    job = scene.report.enqueue(1)
    holders = [scene.send.enqueue() for _ in range(2)]
    scene.start(holders[0], server)
    assert why(scene, job).code == "in_line"
    scene.start(holders[1], server)
    found = why(scene, job)
    assert (found.code, found.sentence) == ("workers_busy", "All 2 workers are busy.")
    (link,) = found.links
    assert scene.found(link.target, link.listing) == [holder.id for holder in holders]


def test_async_job_needs_an_async_slot_and_no_worker(scene):
    @scene.app.task(name="fetch")
    async def fetch(): ...

    server = scene.server(workers=1, async_jobs=1)
    scene.start(scene.send.enqueue(), server)
    job = fetch.enqueue()
    assert why(scene, job).code == "in_line"
    scene.start(fetch.enqueue(), server)
    assert why(scene, job).sentence == "The only async slot is busy."


@pytest.mark.parametrize("kind", ["queue", "task"])
def test_pause_says_who_paused(scene, kind):
    job = scene.report.enqueue(1)
    name = {"queue": "reports", "task": "shop.report"}[kind]
    getattr(scene.admin, f"pause_{kind}")(name)
    found = why(scene, job)
    assert (found.code, targets(found)) == ("paused", [(kind, name)])
    assert scene.admin.actor.name in found.sentence


def test_concurrency_limit_links_to_the_holder_of_the_same_key(scene):
    sync = scene.task("sync", concurrency=1, limit_key="{shop}")
    holder, behind, other = (sync.enqueue(shop=shop) for shop in "aab")
    scene.start(holder)
    found = why(scene, behind)
    assert (found.code, targets(found)) == ("limited", [("job", str(holder.id))])
    assert why(scene, other).code == "in_line"


def test_slot_that_a_silent_server_may_still_use_is_a_limit(scene):
    single = scene.task("single", concurrency=1)
    job = single.enqueue()
    scene.start(job, scene.server(silent_for=7, server_timeout=600))
    scene.server()
    scene.admin.requeue([job.id])
    assert why(scene, job).code == "limited"
    assert "silent server" in why(scene, job).remedy


def test_rate_limit_says_when_it_opens(scene):
    task = scene.task("call", rate="2/h")
    scene.server()
    job = task.enqueue()
    with scene.writing() as tx:
        limits.record_starts(tx, [("call", task.spec.rate, "")] * 2)
    found = why(scene, job)
    assert (found.code, found.sentence) == ("limited", "The rate limit of 2/h is reached.")
    assert (found.changes_at - scene.admin.now()).total_seconds() == pytest.approx(3600, abs=60)


def test_job_that_lost_servers_waits_for_another_such_job(scene):
    running, waiting = scene.send.enqueue(), scene.send.enqueue()
    for job in (running, waiting) * 2:
        scene.lose(job)
    scene.start(running)
    found = why(scene, waiting)
    assert (found.code, targets(found)) == ("workers_busy", [("job", str(running.id))])
    assert "Lost 2 servers while running this job" in found.sentence


@pytest.mark.parametrize(
    ("samples", "usual", "running_for", "code"),
    [
        (0, 0, 3000, "running"),
        (4, 3, 3000, "running"),
        (4, 3, 3700, "overdue"),
        (5, 3, 15, "running"),
        (5, 3, 720, "overdue"),
        (50, 0.001, 1, "running"),
        (50, 1000, 4000, "running"),
    ],
)
def test_run_is_overdue_when_far_past_its_usual_time(scene, samples, usual, running_for, code):
    job = scene.send.enqueue()
    scene.start(job, ago=running_for)
    scene.roll_up(scene.send, samples, seconds=usual)
    found = why(scene, job)
    assert found.code == code
    assert ("usually" in found.sentence) == (samples >= 5)


def test_job_is_stopping_until_its_server_has_stopped_it(scene):
    job = scene.send.enqueue()
    scene.start(job)
    assert scene.admin.delete([job.id]).stopping == [job.id]
    assert why(scene, job).code == "stopping"


def test_possibly_aborted_job_says_when_it_will_be_requeued(scene):
    job = scene.send.enqueue()
    scene.start(job, scene.server("web-2:41", silent_for=8, server_timeout=100))
    found = why(scene, job)
    assert (found.code, found.changes_at) == ("possibly_aborted", None)
    assert "web-2:41 has been silent" in found.sentence
    assert "No live server" in found.remedy

    judge = scene.server()
    found = why(scene, job)
    assert found.changes_at.timestamp() == pytest.approx(judge.steady_since + 100, abs=0.01)
    assert "will be requeued in" in found.remedy


def test_possibly_aborted_job_with_no_rescue_left_is_not_promised_one(scene):
    job = scene.send.enqueue()
    for _ in range(3):
        scene.lose(job)
    server = scene.server()
    scene.start(job, server)
    scene.end(server)
    assert "is gone" in why(scene, job).sentence
    assert "failed" in why(scene, job).remedy


def test_scheduled_and_retrying_jobs_say_when_they_are_due(scene):
    later = why(scene, scene.send.using(delay=7230).enqueue())
    assert (later.code, later.sentence) == ("scheduled", "It is due in 2 h.")
    retry = why(scene, scene.fail(scene.report.enqueue(1), retry_in=7230))
    assert retry.code == "retrying"
    assert retry.sentence == "Attempt 1 of 4 failed with ValueError; the next is due in 2 h."


def test_continuation_names_its_parent_through_failure_and_requeue(scene):
    parent = scene.send.enqueue()
    child = scene.send.using(after=parent).enqueue()
    seen = [why(scene, child)]
    scene.fail(parent)
    seen.append(why(scene, child))
    scene.maintenance()
    seen.append(why(scene, child))
    scene.admin.requeue([parent.id])
    seen.append(why(scene, child))
    assert [each.code for each in seen] == ["awaiting", *["parent_failed"] * 2, "awaiting"]
    assert all(targets(each) == [("job", str(parent.id))] for each in seen)


def test_continuation_of_a_failed_batch_names_the_batch(scene):
    with scene.app.batch("import") as batch:
        member = scene.send.using(batch=batch).enqueue()
    child = scene.send.using(after=batch).enqueue()
    assert why(scene, child).code == "awaiting"
    scene.fail(member)
    scene.maintenance()
    found = why(scene, child)
    assert (found.code, targets(found)) == ("parent_failed", [("batch", str(batch.id))])


def test_queries_for_a_page_do_not_grow_with_its_rows(scene):
    keyed = scene.task("keyed", concurrency=1, rate="5/m", limit_key="{n}")
    statements = []
    event.listen(
        scene.database.dialect.engine, "before_cursor_execute", lambda *_: statements.append(1)
    )
    needed = []
    for rounds in (1, 8):
        for n in range(rounds):
            running = keyed.enqueue(n=n)
            scene.start(running, scene.server(f"web:{rounds}{n}"))
            keyed.enqueue(n=n)
            scene.send.using(after=running, queue=f"q{n}").enqueue()
            scene.task(f"task{rounds}{n}").enqueue()
        statements.clear()
        assert all(job.diagnosis for job in scene.admin.jobs().items)
        needed.append(len(statements))
    assert needed[0] == needed[1]


def test_continuation_of_a_batch_whose_rest_was_deleted_links_to_those_jobs(scene):
    with scene.app.batch("import") as batch:
        member = scene.send.using(batch=batch).enqueue()
    child = scene.send.using(after=batch).enqueue()
    scene.admin.delete([member.id])
    scene.maintenance()
    found = why(scene, child)
    assert found.sentence == f"Its parent, batch {batch.id} (import), has 1 deleted job."
    assert found.remedy.startswith("Requeue the batch's deleted jobs")
    assert scene.found(found.links[-1].target, found.links[-1].listing) == [member.id]
