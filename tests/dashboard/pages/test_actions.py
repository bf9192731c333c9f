import pytest

from tests.dashboard.pages.sample_data import gateway_error, populate
from tests.dashboard.pages.support import PREFIX
from tests.dashboard.support import on_both_databases
from tests.support.machine import until


def carried_out(operator, proposal, label, **typed):
    """Confirm an action on all matches, and give what its page says in the end."""
    address = proposal.named("button", label).within("form").attributes["action"]
    operator.press(proposal, label, typed=typed)
    return until(
        lambda: not (page := operator.follow(address)).all("progress") and page
    ).content.text


def confirmed(operator, scope, label, selected=()):
    """Press a button, and then its twin in the dialog. Give the result's page."""
    return operator.press(operator.press(scope, label, selected).content, label).content


@on_both_databases
def test_of_three_selected_jobs_the_one_that_changed_state_is_skipped(scene, operator):
    jobs = [scene.failed() for _ in range(3)]
    page = operator.open("/jobs/failed")
    scene.admin.delete([jobs[1].id])

    answer = operator.press(page, "Requeue", selected=jobs).content.text
    assert "2 jobs requeued, 1 skipped" in answer
    assert f"#{jobs[1].id} It has moved on: it is deleted" in answer
    assert list(map(scene.state, jobs)) == ["enqueued", "deleted", "enqueued"]


def test_a_job_that_failed_again_since_the_page_was_drawn_is_skipped(scene, operator):
    job = scene.failed()
    page = operator.open(f"/jobs/{job.id}")
    scene.admin.requeue([job.id])
    scene.fail(job)

    assert "0 jobs deleted, 1 skipped" in confirmed(operator, page, "Delete").text
    assert scene.state(job) == "failed"


@on_both_databases
def test_a_row_that_cannot_be_decoded_is_shown_and_can_be_deleted(scene, operator):
    broken, sound = scene.failed(), scene.failed()
    scene.overwrite(broken, args="{not json")

    assert "not valid JSON" in operator.open(f"/jobs/{broken.id}").one(id="arguments").text
    answer = confirmed(operator, operator.open("/jobs/failed"), "Delete", [broken, sound])
    assert "2 jobs deleted" in answer.text


@on_both_databases
def test_all_matching_changes_exactly_the_jobs_that_were_counted(scene, operator):
    counted, other = [scene.failed(shop="eu") for _ in range(2)], scene.failed(shop="us")
    proposal = operator.press(
        operator.open("/jobs/failed", q="args.shop:eu"), "Delete all matching"
    )
    assert list(map(scene.state, counted)) == ["failed"] * 2
    late = scene.failed(shop="eu")

    assert "2 jobs deleted" in carried_out(operator, proposal, "Delete 2 jobs")
    assert list(map(scene.state, [*counted, other, late])) == ["deleted"] * 2 + ["failed"] * 2


def test_the_audit_says_while_its_counts_are_not_final(scene, operator):
    scene.failed()
    operation = scene.admin.confirm(scene.admin.propose("delete", "", "failed").id)
    assert "Still running" in operator.open("/audit").content.text
    scene.admin.finish(operation.id)
    assert "Still running" not in operator.open("/audit").content.text


def test_the_confirmation_for_all_jobs_gives_their_states_and_what_is_left_out(scene, operator):
    scene.admin.delete([scene.failed().id])
    assert (
        "leaves out 1 deleted job"
        in operator.press(operator.open("/jobs/all"), "Requeue all").content.text
    )
    scene.failed()
    scene.send.using(delay=600).enqueue_many([{}] * 2)
    question = operator.press(operator.open("/jobs/all"), "Requeue all").content.text
    assert "2 scheduled, 1 failed This leaves out 1 deleted job" in question


def test_a_group_is_requeued_spread_over_minutes(scene, operator):
    group, other = [scene.failed(gateway_error()) for _ in range(3)], scene.failed()
    row = operator.open("/jobs/failed").one(id="groups").one("tbody").all("tr")[0]

    outcome = carried_out(
        operator, operator.press(row, "Requeue group"), "Requeue 3 jobs", spread="300"
    )
    assert "They fall due over 5 min" in outcome
    due = sorted(scene.admin.job(job.id).due_at for job in group)
    assert round((due[2] - due[1]).total_seconds()) == 100
    assert scene.state(other) == "failed"


def test_all_matching_warns_only_when_a_silent_server_holds_some(scene, operator):
    populate(scene)
    for name, warns in (("processing", True), ("failed", False)):
        proposal = operator.press(operator.open(f"/jobs/{name}"), "Requeue all")
        assert ("Waiting is safer" in proposal.content.text) == warns


def test_deleting_a_running_job_says_that_it_must_stop_first(scene, operator):
    job = scene.send.enqueue()
    scene.start(job)
    answer = confirmed(operator, operator.open("/jobs/processing"), "Delete", [job])

    assert "once the code has stopped" in answer.text
    assert "Stopping" in operator.open("/jobs/processing").row(job).text


def test_delete_says_what_else_will_run_and_undo_puts_the_job_back(scene, operator):
    job = scene.send.using(delay="30d").enqueue()
    scene.report.using(after=job, when="failed").enqueue(1)
    question = operator.press(operator.open(f"/jobs/{job.id}"), "Delete").content
    assert "This lets 1 job of shop.report run" in question.text
    assert scene.state(job) == "scheduled"

    answer = operator.press(question, "Delete").content
    assert scene.state(job) == "deleted"
    assert "1 job restored" in operator.press(answer, "Undo").content.text
    assert scene.state(job) == "scheduled"


def test_a_bulk_delete_is_undone_from_its_result(scene, operator):
    jobs = [scene.failed() for _ in range(2)]
    proposal = operator.press(operator.open("/jobs/failed"), "Delete all")
    carried_out(operator, proposal, "Delete 2 jobs")
    undo = operator.press(operator.open("/operations/1"), "Undo")
    assert "2 jobs restored" in carried_out(operator, undo, "Restore 2 jobs")
    assert list(map(scene.state, jobs)) == ["failed"] * 2


def test_requeue_asks_before_it_repeats_a_success(scene, operator):
    job = scene.succeed(scene.send.enqueue())
    question = operator.press(operator.open(f"/jobs/{job.id}"), "Requeue").content
    assert ("already succeeded" in question.text, scene.state(job)) == (True, "succeeded")
    operator.press(question, "Requeue")
    assert scene.state(job) == "enqueued"


def test_the_move_dialog_keeps_what_was_typed_and_warns_of_an_unknown_queue(scene, operator):
    job = scene.send.enqueue()
    dialog = operator.press(operator.open("/jobs/enqueued"), "Move", selected=[job]).content
    typed = {"queue": "defualt", "priority": "high", "at": "2031-01-31 14:00"}
    again = operator.press(dialog, "Move", typed=typed).content
    assert "must be a whole number" in again.one(role="alert").text
    assert {name: again.one("input", name=name).attributes["value"] for name in typed} == typed

    typed |= {"priority": " 3", "timezone": "Asia/Tokyo"}
    warned = operator.press(again, "Move", typed=typed).content
    assert "Did you mean default?" in warned.text
    operator.press(warned, "Move anyway", typed=typed)
    info = scene.admin.job(job.id)
    assert (info.queue, info.priority, str(info.due_at)) == (
        "defualt",
        3,
        "2031-01-31 05:00:00+00:00",
    )


def test_the_move_dialog_warns_of_a_time_that_has_passed(scene, operator):
    job = scene.send.using(delay="30d").enqueue()
    dialog = operator.press(operator.open(f"/jobs/{job.id}"), "Move").content
    typed = {"at": "2020-01-31 14:00"}
    warned = operator.press(dialog, "Move", typed=typed).content
    assert "The time 2020-01-31 14:00:00 UTC has passed" in warned.text
    assert scene.state(job) == "scheduled"
    operator.press(warned, "Move anyway", typed=typed)
    assert scene.state(job) == "enqueued"


def test_the_result_for_all_matches_links_to_why_jobs_were_skipped(scene, operator):
    job = scene.failed()
    proposal = operator.press(operator.open("/jobs/failed"), "Delete all")
    scene.admin.requeue([job.id])
    assert "0 jobs deleted, 1 skipped" in carried_out(operator, proposal, "Delete 1 job")
    link = operator.open("/operations/1").named("a", "See why")
    assert "it is enqueued, not failed" in operator.follow(link.attributes["href"]).content.text


def test_all_matches_are_moved(scene, operator):
    moved, kept = scene.failed(shop="eu"), scene.failed(shop="us")
    dialog = operator.press(operator.open("/jobs/failed", q="args.shop:eu"), "Move all matching")
    proposal = operator.press(dialog, "Count the jobs", typed={"queue": "reports"})
    assert "1 job moved" in carried_out(operator, proposal, "Move 1 job")
    assert [scene.admin.job(job.id).queue for job in (moved, kept)] == ["reports", "default"]


@pytest.mark.parametrize(
    ("selected", "message"),
    [([], "Tick the jobs to delete first"), (["1"], "id:state:run"), (["1:odd:0"], "state must")],
)
def test_a_malformed_selection_is_refused_and_nothing_changes(scene, operator, selected, message):
    job = scene.failed()
    good = [f"{job.id}:failed:1"] if selected else []
    response = operator.client.post(
        f"{PREFIX}/actions", data={"action": "delete", "job": good + selected}
    )
    assert response.status_code == 422 and message in response.text
    assert scene.state(job) == "failed"


def test_a_batch_requeues_its_failed_jobs_or_deletes_the_rest(scene, operator):
    jobs = populate(scene)
    page = operator.open("/batches")
    assert "1 of 2 finished, 1 failed" in page.content.text

    carried_out(operator, operator.press(page, "Requeue failed"), "Requeue 1 job")
    assert scene.state(jobs.failed) == "enqueued"
    carried_out(operator, operator.press(page, "Delete the rest"), "Delete 2 jobs")
    assert scene.state(jobs.failed) == scene.state(jobs.enqueued) == "deleted"


@pytest.mark.parametrize("path", ["/queues/reports", "/tasks/shop.report", "/recurring"])
def test_pausing_and_resuming_say_whether_anything_changed(scene, operator, path):
    scene.server()
    scene.report.enqueue(1)
    scene.admin.add_recurring("nightly", scene.send, every=3600)
    stale = operator.open(path)

    assert "Paused " in operator.press(stale, "Pause").content.text
    assert "already paused" in operator.press(stale, "Pause").content.text
    paused = operator.open(path)
    assert "Paused" in paused.content.text
    assert "Resumed" in operator.press(paused, "Resume").content.text
    assert "Paused" not in operator.open(path).content.text


def test_a_server_is_quieted_resumed_and_stopped(scene, operator):
    scene.server()
    for label, command in (("Quiet", "quiet"), ("Resume", None), ("Stop", "stop")):
        operator.press(operator.open("/servers"), label)
        assert scene.admin.servers()[0].command == command
    assert "Stopping" in operator.open("/servers").content.text


def test_a_schedule_is_triggered_and_removed_and_the_audit_says_by_whom(scene, operator):
    scene.admin.add_recurring("nightly", scene.send, cron="30 2 * * *", timezone="Europe/Berlin")
    page = operator.open("/recurring")
    assert "At 02:30" in page.content.text

    link = operator.press(page, "Trigger now").content.one("p").one("a")
    assert "Schedule nightly" in operator.follow(link.attributes["href"]).one(id="facts").text
    operator.press(page, "Remove")
    assert scene.admin.recurring().items == []
    latest = operator.open("/audit").one("tbody").all("tr")[0].text
    assert "dana Page Remove" in latest and "nightly" in latest
