"""What operators see of steps and waits, and what they can do to them."""

import logging
import re
from contextlib import suppress

import pytest
from pydantic import SecretStr

from stoker import ArgumentError, SignalRefused, current_job
from stoker.storage.queue import fan_outs, steps
from stoker.testing import isolated
from stoker.values.runs import Outcome
from stoker.values.steps import Wait
from stoker.values.stored_json import to_text
from tests.support.scene import BOOM, ids

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def store(scene, run, first=1, **values):
    calls = [
        steps.Finished(run.job_id, run.number, f"step:{name}", name, n, 0.5, to_text(value))
        for n, (name, value) in enumerate(values.items(), first)
    ]
    assert all(steps.store(scene.database, calls))


def waiting(scene, kind, name="", seconds=None, **values):
    job = scene.send.enqueue()
    run = scene.start(job)
    if values:
        store(scene, run, **values)
    scene.finish(run, Outcome.WAITING, wait=Wait(kind, name, len(values) + 1, seconds))
    return job


def fan_out(scene, job, count):
    run, made = scene.start(job), []

    def write(spec, arguments):
        with scene.writing() as tx:
            which = fan_outs.FanOut(job.id, run.number, "labels", "labels")
            made.extend(fan_outs.create(tx, which, 1, spec, arguments))
        return made

    scene.send.enqueue_children(job.id, [{}] * count, write)
    scene.finish(run, Outcome.WAITING, wait=Wait("fan_out", "labels", 2))
    return [scene.app.job(each) for each in made]


def story(scene, job):
    return [(each.name, each.status) for each in scene.admin.job(job.id).steps]


def said(scene, action, *jobs, **options):
    return {e.effect: e.sentence for e in scene.admin.preview(action, ids(*jobs), **options)}


def test_each_wait_says_what_it_is_for_and_until_when(scene):
    sleeper, snoozer = waiting(scene, "sleep", "cool-off", 7230), waiting(scene, "snooze", "", 90)
    asker, parent = waiting(scene, "signal", "Approval", 7230), scene.send.enqueue()
    done, failed, running, enqueued = fan_out(scene, parent, 4)
    scene.succeed(done), scene.fail(failed), scene.start(running)
    scene.overwrite(running, step="print")
    listed = {job.id: job.diagnosis for job in scene.admin.search()}
    jobs = (sleeper, snoozer, asker, parent)
    assert [(listed[job.id].code, bool(listed[job.id].changes_at)) for job in jobs] == [
        ("sleeping", True),
        ("snoozed", True),
        ("awaiting_signal", True),
        ("awaiting_children", False),
    ]
    assert listed[asker.id].sentence.startswith(
        'Waits for the signal "Approval", and times out in 2'
    )
    assert listed[parent.id].sentence == (
        'Waits for the children of "labels": 1 of 4 done, 1 processing, 1 enqueued, 1 failed.'
    )
    link = listed[parent.id].links[-1]
    assert scene.found(link.target, link.listing) == [failed.id]
    assert listed[running.id].sentence.endswith('It is in the step "print".')
    assert story(scene, running) == [("print", "running")]
    assert scene.admin.job(enqueued.id).parent.id == parent.id
    assert scene.admin.job(parent.id).steps[0].children["failed"] == 1
    assert scene.found(state="retries") == []


def test_steps_have_their_values_and_the_errors_of_every_attempt(scene):
    job = scene.send.enqueue()
    scene.finish(scene.start(job), Outcome.FAILED, error=BOOM, step="charge", retry_in=0)
    scene.maintenance()
    scene.admin.signal(job.id, "approval", {"by": "ops"})
    run = scene.start(job)
    store(scene, run, charge="ch_1", pack=[1])
    scene.finish(run, Outcome.FAILED, error=BOOM, step="ship")
    info = scene.admin.job(job.id)
    assert [(s.name, s.status, s.value, len(s.errors), bool(s.error)) for s in info.steps] == [
        ("charge", "done", "ch_1", 1, False),
        ("pack", "done", [1], 0, False),
        ("ship", "failed", None, 1, True),
        ("approval", "early", {"by": "ops"}, 0, False),
    ]
    assert (info.step, info.steps[-1].actor) == ("ship", scene.admin.actor.name)
    assert scene.admin.steps(job.id).items == info.steps

    assert "new idempotency key" in said(scene, "requeue", job, from_step="ship")["discards_steps"]
    assert scene.admin.requeue([job.id], from_step="ship").changed == [job.id]
    assert story(scene, job) == [("charge", "done"), ("pack", "done"), ("approval", "early")]
    with pytest.raises(ArgumentError, match=r'no step "chrage".*has "charge", "pack"'):
        scene.admin.requeue([job.id], from_step="chrage")
    assert scene.admin.requeue([job.id], from_step=" PACK ").changed == [job.id]
    assert story(scene, job) == [("charge", "done"), ("approval", "early")]
    assert scene.admin.audit("pack").items[0].target == f'job {job.id}, from the step "pack"'


@on_sqlite
def test_a_step_that_snoozes_is_waiting(scene):
    job = scene.send.enqueue()
    scene.finish(scene.start(job), Outcome.WAITING, wait=Wait("snooze", seconds=60), step="poll")
    assert (story(scene, job), scene.admin.job(job.id).step) == ([("poll", "waiting")], "poll")


def test_many_and_large_steps_are_bounded_and_can_all_be_read(scene):
    job = scene.send.enqueue()
    values = {f"s{n}": n for n in range(250)} | {"large": "x" * 900_000}
    store(scene, scene.start(job), **values)
    info = scene.admin.job(job.id)
    assert (len(info.steps), info.more_steps) == (100, 151)
    assert (info.steps[-1].value, info.steps[-1].is_value_omitted) == (None, True)
    assert scene.admin.steps(job.id, name="large").items[0].value == values["large"]
    pages = [scene.admin.steps(job.id, limit=100)]
    while pages[-1].next:
        pages.append(scene.admin.steps(job.id, cursor=pages[-1].next, limit=100))
    assert [step.name for page in pages for step in page.items] == list(values)


def test_wake_ends_only_sleeps_and_snoozes(scene):
    asleep = waiting(scene, "sleep", "cool-off", 3600), waiting(scene, "snooze", "", 3600)
    asker, later = waiting(scene, "signal", "approval"), scene.send.using(delay=60).enqueue()
    assert list(said(scene, "requeue", asleep[0], asker)) == ["cuts_sleep", "keeps_waiting"]
    assert scene.admin.propose("wake").total == 2
    result = scene.admin.wake(ids(*asleep, asker, later))
    assert result.changed == ids(*asleep)
    assert [reason for _, reason in result.skipped] == [
        "It waits for a signal, so only that signal wakes it.",
        "It is scheduled, and neither sleeps nor has snoozed.",
    ]
    assert story(scene, asleep[0]) == [("cool-off", "done")]
    (entry,) = scene.admin.audit("action:woken").items
    assert (entry.changed, entry.skipped) == (2, 2)


def test_a_signal_wakes_its_job_and_a_requeue_says_when_it_discards_one(scene):
    job = waiting(scene, "signal", "approval", charge=1)
    assert scene.admin.signal(job.id, " Approval", "yes ", from_text=True)
    with pytest.raises(SignalRefused, match="another value"):
        scene.admin.signal(job.id, "approval", "no")
    assert scene.admin.job(job.id).steps[-1].value == "yes"
    assert len(scene.admin.audit(f"action:signal job:{job.id}").items) == 1
    assert said(scene, "requeue", job, from_step="charge") == {
        "discards_steps": 'This discards the step "charge" and 1 later step, to be done again.',
        "discards_signals": "That includes 1 signal, to be sent again.",
    }
    assert list(said(scene, "requeue", job, args={})) == ["starts_afresh"]
    scene.succeed(job)
    proposed = scene.admin.propose("requeue", state="succeeded").consequences
    assert [each.effect for each in proposed] == ["reruns_success", "starts_afresh"]
    assert scene.admin.requeue([job.id], from_step="approval").changed == [job.id]
    assert story(scene, job) == [("charge", "done")]


def test_delete_offers_the_children_at_any_depth(scene, monkeypatch):
    monkeypatch.setattr("stoker.storage.queue.actions.JOBS_PER_STEP", 2)
    parent = scene.send.enqueue()
    done, failed, middle, enqueued = fan_out(scene, parent, 4)
    scene.succeed(done), scene.fail(failed)
    unfinished = [middle, enqueued, *fan_out(scene, middle, 3)]
    assert said(scene, "delete", parent) == {
        "leaves_children": "This leaves 5 child jobs running or waiting to run."
    }
    assert list(said(scene, "delete", parent, children=True)) == ["deletes_children"]
    assert list(said(scene, "delete", enqueued)) == ["fails_parent"]
    assert "only the 1 failed" in said(scene, "requeue", parent)["reruns_children"]
    assert "leaves_children" in said(scene, "requeue", parent, from_step="labels")

    assert scene.admin.delete([parent.id], children=True).changed == ids(parent, *unfinished)
    assert sorted(scene.found(state="deleted")) == ids(parent, *unfinished)
    (entry,) = scene.admin.audit("action:delete").items
    assert (entry.target, entry.changed) == (f"job {parent.id}, with children", 6)


@on_sqlite
def test_secrets_in_steps_and_signals_are_hidden_wherever_they_were_copied(app):
    log = logging.getLogger("shop")

    def fetch_token():
        log.warning("got tok-11111111")
        return "tok-11111111"

    def secret() -> SecretStr:
        return SecretStr("typed-22222222")

    @app.task
    def child(note: str):
        return note

    @app.task(retries=0)
    def fulfil(api_key: str):
        job = current_job()
        parts = [
            job.step("fetch api token", fetch_token),
            job.step("typed", secret).get_secret_value(),
            job.step("login", dict, password="field-33333333")["password"],
            job.wait_for("Password"),
            job.wait_for("approval")["token"],
            job.step("copy", str, api_key),
        ]
        text = job.step("join", " ".join, parts)
        log.warning(job.fan_out("children", child, [{"note": text}]))
        raise ValueError(text)

    with isolated(app) as sandbox:
        job = fulfil.enqueue("given-44444444")
        app.admin.signal(job.id, "password", "bare-55555555")
        app.admin.signal(job.id, "approval", {"token": "sent-66666666"})
        with suppress(ValueError):
            sandbox.run()
        info, admin = app.admin.job(job.id), app.admin
        shown = [info, admin.steps(job.id, name="join"), admin.job(job.id + 1), admin.audit()]
        shown += [*admin.export(), *(admin.log(job.id, run.number) for run in info.runs)]
    assert info.steps[-2].value == info.error.message == " ".join(["[hidden]"] * 6)
    assert not re.findall(r"[a-z]+-\d{8}", repr(shown))


@on_sqlite
def test_a_name_with_a_secret_is_hidden_in_lists_and_works_as_it_is_shown(app):
    @app.task
    def child():
        pass

    @app.task
    def confirm():
        job = current_job()
        token = job.step("login", dict, token="Tok-11111111")["token"]
        job.step(f"use-{token}", int)
        job.wait_for(f"Confirm-{token}")
        job.fan_out(f"tell-{job.meta['password']}", child.using(delay="1h"), [{}])

    with isolated(app) as sandbox:
        job, admin = confirm.using(meta={"password": "meta-22222222"}).enqueue(), app.admin
        sandbox.run()
        shown = [*admin.search(), admin.job(job.id)]
        assert [each.step for each in shown] == ["Confirm-[hidden]"] * 2
        with pytest.raises(ArgumentError, match="does not wait for"):
            admin.signal(job.id, "other-[hidden]")
        assert admin.signal(job.id, "Confirm-[hidden]")
        sandbox.run()
        shown += [*admin.search(), admin.job(job.id), admin.steps(job.id), admin.workflow(job.id)]
        admin.requeue([job.id], from_step="use-[hidden]")
        assert [each.name for each in admin.job(job.id).steps] == ["login"]
        shown += [admin.job(job.id), admin.audit()]
    assert not re.findall(r"[a-z]+-\d{8}", repr(shown))


@on_sqlite
def test_a_running_step_counts_from_the_one_before_and_an_unclear_name_is_refused(scene):
    job = scene.send.enqueue()
    run = scene.start(job)
    store(scene, run, Pack=1, pack=2)
    scene.overwrite(job, step="ship")
    *_, before, running = scene.admin.job(job.id).steps
    assert running.started_at == before.finished_at
    scene.finish(run, Outcome.FAILED, error=BOOM)
    with pytest.raises(ArgumentError, match="Several steps"):
        scene.admin.requeue([job.id], from_step="PACK")


def test_old_waits_for_signals_do_not_hide_a_blocked_continuation(scene, monkeypatch):
    monkeypatch.setattr("stoker.admin.problems.waiting._AWAITING_CHECKED", 1)
    waiting(scene, "signal", "approval")
    scene.send.using(after=scene.failed()).enqueue()
    scene.maintenance()
    assert [each.jobs for each in scene.admin.attention() if each.kind == "parent_failed"] == [1]
