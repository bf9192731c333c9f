import json
from contextlib import closing
from dataclasses import asdict, replace

import pytest
from pydantic import SecretStr

from stoker import Stoker
from stoker.admin import Admin
from stoker.error_info import ErrorInfo
from stoker.errors import ArgumentError, NotFound
from stoker.redaction.redactor import DEFAULT_REDACTOR
from stoker.server.pool.outcomes import fail
from stoker.storage.queue import run_reports, tasks
from stoker.values.actions import Actor
from stoker.values.runs import LogLine, Outcome, RunReport
from tests.support.scene import BOOM, ids


def transitions(info):
    return [(entry.kind, entry.state) for entry in info.history]


def report(scene, run, **given):
    fields = {"progress": None, "checkpoint": None, "stack": None, "logs": []} | given
    with scene.writing() as tx:
        run_reports.store(tx, [RunReport(run.job_id, run.number, **fields)])


@pytest.mark.parametrize("job_id", [404, 0, -1, 2**63, 10**5000], ids=range(5))
def test_unknown_id_is_not_found(scene, job_id):
    with pytest.raises(NotFound, match="There is no job"):
        scene.admin.job(job_id)


def test_plain_success_has_a_whole_history_though_no_event_is_stored(scene):
    job = scene.succeed(scene.report.enqueue(42), '{"pages":3}')
    info = scene.admin.job(job.id)
    assert (info.task, info.queue, info.state) == ("shop.report", "reports", "succeeded")
    assert (info.args, info.result, info.error) == ({"customer_id": 42}, {"pages": 3}, None)
    assert [entry.state for entry in info.history] == ["enqueued", "processing", "succeeded"]
    (run,) = info.runs
    assert (run.outcome, run.server.name) == ("succeeded", "web-1:17")
    assert info.created_at <= run.started_at <= run.finished_at == info.finished_at <= info.now


def test_history_lists_every_state_that_a_job_passed_through(scene):
    job = scene.send.enqueue()
    scene.finish(scene.start(job), Outcome.UNSTARTED)
    scene.fail(job, retry_in=0)
    scene.maintenance()
    scene.fail(job)
    dana = scene.admin.acting_as(Actor("dana", "page"))
    dana.requeue([job.id])
    scene.succeed(job)
    dana.delete([job.id])

    info = scene.admin.job(job.id)
    assert transitions(info) == [
        ("created", "enqueued"),
        ("started", "processing"),
        ("failed", "scheduled"),
        ("due", "enqueued"),
        ("started", "processing"),
        ("failed", "failed"),
        ("requeued", "enqueued"),
        ("started", "processing"),
        ("succeeded", "succeeded"),
        ("deleted", "deleted"),
    ]
    assert [entry.actor for entry in info.history if entry.actor] == ["dana", "dana"]
    runs = [(run.ordinal, run.number, run.outcome) for run in info.runs]
    assert runs == [(1, 2, "failed"), (2, 3, "failed"), (3, 4, "succeeded")]
    assert info.runs[0].error.traceback == BOOM.traceback


def test_history_of_a_delayed_continuation(scene):
    parent = scene.send.enqueue()
    child = scene.send.using(after=parent, delay=3600).enqueue()
    scene.succeed(parent)
    scene.maintenance()
    info = scene.admin.job(child.id)
    assert transitions(info) == [("created", "awaiting"), ("released", "scheduled")]
    assert [(each.id, each.state) for each in info.parents] == [(parent.id, "succeeded")]
    assert [each.id for each in scene.admin.job(parent.id).children] == [child.id]


def test_superseded_run_is_a_note_and_marks_its_run(scene):
    job = scene.send.enqueue()
    late = scene.lose(job)
    current = scene.start(job)
    late.started_at += 0.001
    scene.finish(late, result='"late"')
    scene.finish(current, result='"current"')
    info = scene.admin.job(job.id)
    assert info.result == "current"
    assert [kind for kind, _ in transitions(info)][2:] == [
        "lost",
        "started",
        "superseded",
        "succeeded",
    ]
    runs = [(run.server.name, run.superseded) for run in info.runs]
    assert runs == [("doomed:1", True), ("web-1:17", False)]


def test_request_to_stop_lies_inside_its_run(scene):
    job = scene.send.enqueue()
    run = scene.start(job)
    scene.admin.delete([job.id])
    scene.finish(run, Outcome.RELEASED)
    info = scene.admin.job(job.id)
    assert [kind for kind, _ in transitions(info)] == [
        "created",
        "started",
        "stop_requested",
        "deleted",
    ]
    assert [run.outcome for run in info.runs] == ["deleted"]


def test_long_history_keeps_its_ends_and_its_count_of_runs(scene):
    job = scene.send.enqueue()
    for _ in range(130):
        scene.finish(scene.start(job), Outcome.RELEASED, note="Shut down")
    info = scene.admin.job(job.id)
    assert len(info.runs) == 100
    assert [run.ordinal for run in info.runs] == [*range(1, 11), *range(41, 131)]
    (gap,) = [entry for entry in info.history if entry.kind == "omitted"]
    assert "30 runs" in gap.message


def test_children_are_bounded(scene):
    parent = scene.send.enqueue()
    scene.send.using(after=parent).enqueue_many([{}] * 60)
    info = scene.admin.job(parent.id)
    assert (len(info.children), info.more_children) == (50, True)


def test_progress_and_each_runs_log(scene):
    job = scene.send.enqueue()
    first = scene.start(job)
    report(scene, first, logs=[LogLine(n, 1.0, "INFO", "shop", f"line {n}") for n in (4, 5)])
    scene.finish(first, Outcome.RELEASED)
    second = scene.start(job)
    report(scene, second, progress=(3, 10), logs=[LogLine(1, 2.0, "INFO", "shop", "again")])

    info = scene.admin.job(job.id)
    assert (info.progress.done, info.progress.total) == (3, 10)
    assert [run.log_lines for run in info.runs] == [2, 1]
    assert [line.message for line in scene.admin.log(job.id).lines] == ["again"]
    with pytest.raises(NotFound, match="has no run 9"):
        scene.admin.log(job.id, 9)
    earlier = scene.admin.log(job.id, first.number, after=4)
    assert ([line.message for line in earlier.lines], earlier.dropped) == (["line 5"], 3)


def test_stack_is_pending_until_the_server_answers(scene):
    job = scene.send.enqueue()
    with pytest.raises(ArgumentError, match="it is enqueued, not running"):
        scene.admin.request_stack(job.id)
    run = scene.start(job)
    assert scene.admin.stack(job.id) is None
    scene.admin.request_stack(job.id)
    assert scene.admin.stack(job.id).pending
    report(scene, run, stack="File shop.py, line 7")
    answer = scene.admin.stack(job.id, wait=30)
    assert (answer.pending, answer.text) == (False, "File shop.py, line 7")


def test_stack_of_a_run_that_has_ended_is_not_waited_for(scene):
    job = scene.send.enqueue()
    run = scene.start(job)
    scene.admin.request_stack(job.id)
    scene.finish(run)
    answer = scene.admin.stack(job.id)
    assert (answer.pending, answer.text) == (False, None)


def test_large_arguments_are_abridged_in_lists_and_whole_on_the_job(scene):
    text = "x" * 1_000_000 + "the end"
    jobs = scene.send.enqueue_many([{"text": text}] * 50)
    page = scene.admin.jobs("enqueued")
    assert len(page.items) == 50
    assert len(str(asdict(page))) < 100_000
    assert scene.admin.job(jobs[0].id).args == {"text": text}
    assert [job.id for job in scene.admin.search(f'"the end" #{jobs[0].id}')] == [jobs[0].id]


def test_row_that_cannot_be_decoded_lists_opens_and_can_be_acted_on(scene):
    good, bad = scene.failed(n=1), scene.failed(n=2)
    scene.overwrite(bad, args="{not json", options="[", result="}", checkpoint="?")
    assert scene.found("boom", "failed") == ids(bad, good)
    assert scene.admin.job(bad.id).args == "[not valid JSON]"
    assert len(list(scene.admin.export())) == 2
    assert scene.admin.requeue(ids(good, bad), "failed").changed == ids(good, bad)
    scene.start(bad)
    assert scene.admin.job(bad.id).diagnosis.code == "running"


@pytest.mark.parametrize("padding", [0, 5_000])
def test_no_secret_shows_anywhere_or_can_be_searched_for(scene, padding):
    @scene.app.task(name="pay", limit_key="{copy}", concurrency=5)
    def pay(copy: str, pad: list[str], account: dict, card: SecretStr): ...

    secrets = ["hunter2-pw", "sk-live-123", "4111-1111", "url-pass-9"]
    said = " ".join(secrets)
    account = {"url": "postgres://u:url-pass-9@db/x", "user": "dana"}
    account |= {f"k{n}": n for n in range(20)}
    account["login"] = {"Password": "hunter2-pw", "api_key": "sk-live-123"}
    job = pay.using(unique=said).enqueue(
        "hunter2-pw", ["x"] * padding, account, SecretStr("4111-1111")
    )
    run = scene.start(job)
    scene.admin.request_stack(job.id)
    line = LogLine(1, 1.0, "INFO", "shop", said)
    report(scene, run, checkpoint=json.dumps([said]), stack=said, logs=[line])
    # A list cannot redact secrets that abridging left out, but workers redact errors themselves.
    message = DEFAULT_REDACTOR.scrub(said, DEFAULT_REDACTOR.secrets(run.args)) if padding else said
    scene.finish(run, Outcome.FAILED, error=ErrorInfo("Denied", message, said), note=said)
    scene.overwrite(job, result=json.dumps({"echo": said}))

    admin = scene.admin
    everything = [admin.job(job.id), admin.log(job.id), admin.stack(job.id), admin.jobs()]
    everything += [admin.failure_groups(), admin.attention(), *admin.export()]
    for secret in secrets:
        assert secret not in repr(everything)
        for query in (secret, secret[:6], f"error:{secret}", f"args:{secret}"):
            assert scene.found(query) == []
    for query in ("args.account.login.password:hunter2-pw", "args.card:4111-1111", "hidden"):
        assert scene.found(query) == []
    assert scene.found("args.account.user:dana") == [job.id]


def test_secret_names_come_from_the_settings(scene):
    job = scene.send.enqueue(iban="DE02120300")
    admin = Admin(scene.database, scene.app.settings.changed(secret_names=["iban"]))
    assert admin.job(job.id).args == {"iban": "[hidden]"}
    assert list(admin.search("DE02")) == []


def test_no_way_of_enqueueing_lists_a_secret_under_the_apps_own_names(scene):
    with closing(Stoker(scene.app.settings.url, secret_names=["iban"])) as app:
        pay = app.task(lambda **fields: None, name="pay")
        iban = "DE02" + "1203" * 60
        fields = {"note": f"pay {iban}", "iban": iban, "blob": "x" * 2000}
        pay.enqueue(**fields)
        pay.enqueue_many([fields] * 2)
        with app.batch("payments") as batch:
            pay.using(batch=batch).enqueue(**fields)
        app.admin.add_recurring("pay", pay, every=3600, kwargs=fields)
        app.admin.trigger_recurring("pay")
        assert [job.args["note"] for job in app.admin.jobs().items] == ["pay [hidden]"] * 5


def test_a_rescued_jobs_second_wait_counts_from_the_end_of_its_first_run(scene):
    job = scene.send.enqueue()
    scene.overwrite(job, due_at=scene.admin.now().timestamp() - 3600)
    scene.lose(job)
    first, second = scene.admin.job(scene.succeed(job).id).runs
    assert first.waited >= 3600
    gap = (second.started_at - first.finished_at).total_seconds()
    assert second.waited == pytest.approx(gap, abs=0.001)


def test_the_latest_log_is_not_that_of_a_claim_that_never_started(scene):
    job = scene.send.enqueue()
    run = scene.start(job)
    report(scene, run, logs=[LogLine(1, 1.0, "INFO", "shop", "hello")])
    scene.finish(run, Outcome.FAILED, error=BOOM)
    scene.admin.requeue([job.id])
    scene.finish(scene.start(job), Outcome.UNSTARTED)
    assert [line.message for line in scene.admin.log(job.id).lines] == ["hello"]


@pytest.mark.parametrize(("rescues", "retries"), [(3, 5), (0, 0)])
def test_job_shows_the_retries_that_a_server_would_give_it(scene, rescues, retries):
    job = scene.send.using(retries=5, timeout=7).enqueue()
    deployed = replace(scene.send.spec, rescues=rescues, retries=min(rescues, 1), timeout=60)
    run = scene.start(job)
    with scene.writing() as tx:
        tasks.declare(tx, "shop", [tasks.TaskDeclaration(deployed, {}, {})])
    shown = scene.admin.job(job.id)
    assert (shown.retries, shown.timeout) == (retries, 7)
    fail(run, deployed, BOOM, delay=1)
    assert (run.retry_in is not None) == (retries > 0)
