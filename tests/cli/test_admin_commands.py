import json
import os
import pty
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

from stoker.cli import main
from stoker.error_info import ErrorInfo
from tests.admin.test_steps import fan_out, waiting
from tests.admin.test_workers import beat, worker
from tests.support.machine import free_port, until
from tests.support.scene import ids

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def stoker(database_url):
    def run(line, code=0, typed=None):
        result = CliRunner().invoke(
            main,
            shlex.split(line),
            input=typed,
            env={"STOKER_DATABASE_URL": database_url},
            color=True,
            catch_exceptions=False,
        )
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in line else result.output

    return run


def test_every_reading_command_prints_for_people_and_for_scripts(scene, stoker):
    job = scene.failed(to="dana")
    with scene.app.batch("import") as batch:
        scene.report.using(batch=batch).enqueue(1)
    scene.admin.add_recurring("prices", scene.send, every=3600)
    scene.roll_up(scene.send, succeeded=1234)
    for line, expected in {
        "jobs": "shop.report",
        "jobs --state failed": "dana",
        "jobs list task:send dana": "boom",
        f"jobs show {job.id}": "Attempt 1 failed",
        "jobs counts": "awaiting",
        "jobs failures": "shop.py:7",
        "queues": "reports",
        "tasks": "shop.emails.send",
        "tasks show report": "customer_id",
        "servers": "web-1:17",
        "recurring": "Every hour",
        "recurring show prices": "Every hour",
        "batches": "import",
        f"batches show {batch.id}": "import",
        "audit": "schedule prices",
        "status": "enqueued",
    }.items():
        assert expected in stoker(line), line
        assert expected in json.dumps(stoker(f"{line} --json")), line
    assert json.loads(stoker("jobs export --state failed"))["args"] == {"to": "dana"}
    assert stoker(f"jobs log {job.id} --json")["lines"] == []


def test_show_gives_the_diagnosis_with_commands_that_follow_its_links(scene, stoker):
    holder = scene.send.enqueue(to="holder")
    scene.start(holder, scene.server(workers=1))
    shown = stoker(f"jobs show '#{scene.send.enqueue().id}'")
    assert "workers_busy: The only worker is busy." in shown
    assert "holder" in stoker(shown.partition(": stoker ")[2].splitlines()[0])


def test_database_option_may_stand_on_either_side_of_the_subcommand(scene, stoker, tmp_path):
    missing = tmp_path / "missing.db"
    for line in ("jobs --database {} show 1", "jobs show 1 --database {}", "jobs --database {}"):
        assert str(missing) in stoker(line.format(f"sqlite:///{missing}"), code=1)
    assert not missing.exists()


def test_users_text_is_neither_markup_nor_an_escape(scene, stoker):
    text = "[bold]x[/red] :smile: \x1b]0;owned\x07 \x9b2J \u202e"
    job = scene.failed(ErrorInfo("Oops", text, text), note=text, token="hunter2")
    for line in ("jobs", f"jobs show {job.id}", "jobs failures", "jobs export"):
        printed = stoker(line)
        assert "[bold]x[/red] :smile:" in printed
        assert not any(part in printed for part in ("\x1b]", "\x07", "\x9b", "\u202e", "hunter2"))
    assert json.loads(stoker("jobs export"))["args"]["note"] == text


def test_requeue_and_delete_report_skips_and_then_exit_non_zero(scene, stoker):
    failed, waiting = scene.failed(), scene.send.enqueue()
    printed = stoker(f"jobs --state failed requeue {failed.id} {waiting.id}", code=1)
    assert "Requeued 1 job." in printed
    assert f"Skipped job {waiting.id}. It has moved on" in printed
    report = stoker(f"jobs delete {failed.id}, {waiting.id} --json")
    assert report == {"changed": ids(failed, waiting), "skipped": [], "stopping": []}
    assert scene.admin.audit().items[0].via == "cli"


def test_bulk_action_asks_with_the_count_before_anything_moves(scene, stoker):
    for shop in "aab":
        scene.failed(shop=shop)
    line = "jobs delete --state failed -q args.shop:a"
    assert "Delete 2 jobs (failed jobs matching args.shop:a)?" in stoker(line, code=1, typed="n\n")
    assert scene.admin.counts()["failed"] == 3
    assert "Deleted 2 jobs." in stoker(line, typed="y\n")
    assert "Nothing to delete" in stoker(line)
    line = "jobs requeue -q 'state:failed state:deleted' --spread 1h --yes --json"
    assert stoker(line)["changed"] == 3
    assert scene.admin.counts()["scheduled"] == 2


def test_a_task_is_run_with_every_option(scene, stoker):
    scene.server()
    parent = scene.send.enqueue()
    line = (
        f"tasks run send --unique k --unique-until Finished --after {parent.id} --when failed "
        "--at '2099-01-31 14:00 UTC' --timeout 5m --retries 1"
    )
    job = scene.admin.job(stoker(f"{line} --json")["id"])
    assert (job.due_at.year, job.timeout, job.retries) == (2099, 300, 1)
    assert [(each.id, each.when) for each in job.parents] == [(parent.id, "failed")]
    assert f"Job {job.id} has that key" in stoker(line)
    assert "stoker_enqueuer_" in stoker("tokens create checkout --role enqueuer")


def test_control_commands_change_what_they_name(scene, stoker):
    scene.server()
    job_id = stoker("tasks run report customer_id=42 month=2027-01-31 --json")["id"]
    assert scene.admin.job(job_id).args == {"customer_id": 42, "month": "2027-01-31"}
    assert "Every 5 minutes" in stoker("recurring add often report customer_id=1 --every 5m")
    assert "Enqueued job" in stoker("recurring trigger often")
    for group, name in {"queues": "reports", "tasks": "report", "recurring": "often"}.items():
        for verb in ("pause", "resume"):
            changes = [stoker(f"{group} {verb} {name} --json")["changed"] for _ in range(2)]
            assert changes == [True, False]
    for verb in ("quiet", "resume", "stop"):
        assert stoker(f"servers {verb} web-1:17 --json") == {"changed": True}
    stoker("recurring remove often")
    assert scene.admin.recurring().items == []

    with scene.app.batch("import") as batch:
        member = scene.send.using(batch=batch).enqueue()
    scene.fail(member)
    assert "Requeued 1 job" in stoker(f"batches requeue-failed {batch.id} -y")
    assert "Deleted 1 job" in stoker(f"batches delete-rest {batch.id} -y")


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("jobs show 404", 1, "There is no job 404."),
        ("jobs show x", 2, "not a job's id"),
        ("jobs shwo 1", 2, "No such command"),
        ("jobs -q tsak:x", 1, "Did you mean task?"),
        ("jobs --limit 0", 1, "limit must be"),
        ("jobs delete", 2, "Give either job ids"),
        ("jobs delete 1 --all", 2, "Give either job ids"),
        ("tasks run report customer_id=x", 1, "customer_id: It must be a whole number."),
        ("jobs delete --all -s failed -s retries", 2, "name several in a search"),
        ("jobs requeue --all --spread soon", 1, "--spread must be a duration"),
        ("tasks pause reprot", 1, "Did you mean shop.report?"),
        ("tasks run report 42", 2, "name=value"),
        ("recurring add x send --cron '61 * * * *'", 1, "minute"),
    ],
)
def test_mistake_gets_a_message_and_no_traceback(scene, stoker, line, code, message):
    scene.server()
    assert message in stoker(line, code)


def test_doctor_exits_non_zero_only_when_something_is_wrong(scene, stoker):
    scene.server(queues=["default"])
    assert "Nothing is wrong" in stoker("doctor")
    scene.report.enqueue(1)
    assert "Start one with --queues reports" in stoker("doctor", code=1)
    assert stoker("doctor --json", code=1)["problems"][0]["key"] == "unserved_queue:reports"


def test_doctor_gives_a_hint_for_a_backlog_without_failing(scene, stoker):
    server, job = scene.server(workers=2), scene.send.enqueue()
    beat(scene, server, *[worker(waits_in="shop.report")] * 2)
    scene.overwrite(job, due_at=scene.admin.now().timestamp() - 30)
    assert "mostly wait in shop.report" in stoker("doctor") and stoker("doctor --json")["ok"]


def test_doctor_reports_a_missing_or_unreachable_database(stoker):
    assert "jobs.db" in stoker("doctor", code=1)
    url = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/jobs"
    report = stoker(f"doctor --json --database {url}", code=1)
    assert [problem["kind"] for problem in report["problems"]] == ["no_database"]
    assert "hunter2" not in json.dumps(report)


def test_stack_of_a_job_on_a_real_server(project, stoker):
    tasks = project.define("""
        @app.task
        def hang():
            mark("started")
            hold("never")
    """)
    job = tasks.hang.enqueue()
    project.server()
    until(lambda: project.marks("started"))
    assert 'hold("never")' in stoker(f"jobs stack {job.id}")


def test_help_loads_nothing_heavy(database_url):
    check = "import sys, stoker.cli; print({'rich', 'sqlalchemy', 'jsonschema'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"


def test_everyday_commands_load_only_what_they_need(scene, database_url):
    scene.server()
    script = """
import sys
from stoker.cli import main
for words in ("tasks run report customer_id=7", "jobs show 1", "jobs counts", "jobs signal 1 go",
              "jobs delete 1", "jobs requeue 1", "health"):
    try:
        main([*words.split(), "--database", sys.argv[1]], standalone_mode=False)
    except SystemExit:
        assert words == "health"
print(*sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script, database_url], text=True)
    unneeded = {"alembic", "argon2", "cronsim", "fastapi", "jsonschema", "rich.console"}
    unneeded |= {"sqlalchemy.orm", "stoker.admin.jobs.bulk", "stoker.admin.stats", "stoker.app"}
    assert "Requeued 1 job." in printed
    assert unneeded.intersection(printed.split()) == set()


def test_acting_on_all_matches_warns_of_possibly_aborted_jobs_before_it_asks(scene, stoker):
    job = scene.send.enqueue()
    scene.start(job, scene.server(silent_for=8))
    asked = stoker("jobs requeue --all", code=1, typed="n\n")
    assert asked.index("1 possibly aborted job") < asked.index("Waiting is safer")
    assert asked.index("Waiting is safer") < asked.index("Requeue 1 job")
    assert scene.state(job) == "processing"


@pytest.mark.parametrize("action", ["requeue", "delete"])
def test_naming_a_possibly_aborted_job_warns_and_asks_a_person_but_not_a_script(
    scene, stoker, database_url, action
):
    job = scene.send.enqueue()
    scene.start(job, scene.server(silent_for=8))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    line = [sys.executable, "-m", "stoker", "jobs", action, str(job.id), "--database", database_url]
    asked = subprocess.run(line, stdin=terminal, capture_output=True, text=True, timeout=60).stderr
    os.close(keyboard)
    os.close(terminal)
    assert asked.index("Waiting is safer") < asked.index(f"{action.title()} anyway?")
    assert scene.state(job) == "processing"
    assert "Waiting is safer" in stoker(f"jobs {action} {job.id}")
    assert scene.state(job) != "processing"


def test_a_repeated_query_narrows_a_delete(scene, stoker):
    jobs = [scene.failed(shop=shop, kind="mail") for shop in "ab"]
    stoker("jobs delete -q args.shop:a -q args.kind:mail --yes")
    assert list(map(scene.state, jobs)) == ["deleted", "failed"]


def test_pausing_or_resuming_an_unknown_queue_suggests_a_known_one(scene, stoker):
    scene.report.enqueue(1)
    for verb in ("resume", "pause"):
        assert "Did you mean reports?" in stoker(f"queues {verb} Reprots")
    assert stoker("queues pause reports") == "Paused reports.\n"


def test_export_is_utf_8_whatever_the_terminals_encoding(scene, database_url):
    scene.send.enqueue(city="東京")
    line = [sys.executable, "-m", "stoker", "jobs", "export", "--database", database_url]
    exported = subprocess.check_output(line, env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    assert json.loads(exported)["args"] == {"city": "東京"}


def test_steps_are_shown_and_waits_are_ended(scene, stoker):
    job, asker = waiting(scene, "sleep", "nap", 60, charge="ch_1"), waiting(scene, "signal", "go")
    shown = stoker(f"jobs show {job.id}")
    assert "sleeping: It sleeps" in shown and '"ch_1"' in shown
    assert "Woke 1 job." in stoker(f"jobs wake {job.id} {asker.id}", code=1)
    assert stoker(f"""jobs signal {asker.id} go '{{"by": "ops"}}' --json""") == {"woken": True}
    assert stoker(f"jobs steps {asker.id} go").endswith('{"by": "ops"}\n')
    assert "goes with job ids" in stoker("jobs requeue --all --from-step nap", code=2)
    assert 'discards the step "nap"' in stoker(f"jobs requeue {job.id} --from-step nap")
    assert [step["name"] for step in stoker(f"jobs steps {job.id} --json")["items"]] == ["charge"]
    fan_out(scene, job, 2)
    assert "--children deletes them too" in stoker(f"jobs delete {job.id}")
    assert "Deleted 2 jobs" in stoker(f"jobs delete {job.id} --children", code=1)
