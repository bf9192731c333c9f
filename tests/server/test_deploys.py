"""Jobs and code that do not come from the same process, or the same release."""

import json
import sys

import pytest

from tests.support.machine import until

only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@only_sqlite
def test_a_script_enqueues_what_a_server_that_imports_it_runs(project):
    source = """
    @app.task
    def greet(name: str) -> str:
        return f"Hello, {name}"

    if __name__ == "__main__":
        print(greet.enqueue("Ada").wait(60))
    """
    project.define(source, name="main")
    server = project.server()
    project.spawn([sys.executable, "main.py"]).wait_for("Hello, Ada")
    assert "main.greet" in server.output


@only_sqlite
def test_an_enqueue_at_import_time_is_refused(project):
    tasks = project.define("@app.task\ndef ping(): pass\nping.enqueue()")
    code, output = project.run("server", f"{tasks.__name__}:app")
    assert code == 1
    assert 'if __name__ == "__main__"' in output
    assert "Traceback" not in output
    assert tasks.app.admin.counts()["enqueued"] == 1


def test_an_unknown_task_waits_for_its_deploy_while_others_flow(project):
    known = '@app.task(name="old")\ndef old(): return 1\n'
    project.define(known)
    project.server()
    tasks = project.define(known + '@app.task(name="new")\ndef new(): return 2\n')
    waiting = tasks.new.using(priority=9).enqueue()
    assert tasks.old.enqueue().wait(30) == 1
    assert tasks.app.admin.job(waiting.id).diagnosis.code == "unknown_task"
    project.server()
    assert waiting.wait(30) == 2


def test_a_changed_signature_is_a_failed_attempt_that_names_the_argument(project):
    before = project.define('@app.task(name="bill")\ndef bill(customer: int): pass')
    job = before.bill.enqueue(7)
    project.define(
        '@app.task(name="bill", backoff=600, retry_on=OSError)\ndef bill(account: int): pass'
    )
    project.server()
    until(lambda: job.state == "scheduled")
    error = before.app.admin.job(job.id).error
    assert error.type == "ArgumentError"
    assert "'account'" in error.message or "'customer'" in error.message


@only_sqlite
def test_included_modules_are_imported_by_the_server(project):
    tasks = project.define("", name="shop_app", include=["shop_emails"])
    (project.directory / "shop_emails.py").write_text(
        "from shop_app import app\n@app.task\ndef send(): pass"
    )
    assert "Tasks: shop_emails.send" in project.server(module=tasks).output


@only_sqlite
def test_hooks_run_in_order_around_jobs_and_workers(project):
    tasks = project.define("""
    @app.on_worker_start
    async def opened():
        mark("hooks", "start")

    @app.on_worker_stop
    def closed():
        mark("hooks", "stop")

    @app.on_enqueue
    def noted(call):
        mark("hooks", f"enqueue {call.args}")

    @app.around_run
    def tracked(job):
        mark("hooks", f"before {job.attempt}")
        try:
            yield
        except ValueError as error:
            mark("hooks", f"caught {error}")
            raise

    @app.task(retries=1, backoff=0)
    def work(size: int):
        if current_job().attempt == 1:
            raise ValueError("oops")
    """)
    job = tasks.work.enqueue(3)
    server = project.server()
    job.wait(30)
    assert server.stop() == 0
    marks = project.marks("hooks")
    assert marks[:2] == ["enqueue {'size': 3}", "start"]
    assert [each for each in marks[1:] if " " in each] == ["before 1", "caught oops", "before 2"]
    assert marks[-1] == "stop"


@only_sqlite
def test_json_logs_carry_the_job_id(project):
    tasks = project.define('@app.task(retries=0)\ndef talk():\n logging.info("hi\\nthere"); 1 / 0')
    server = project.server("--log-format", "JSON")
    job = tasks.talk.enqueue()
    server.wait_for("ZeroDivisionError")
    lines = [json.loads(line) for line in server.output.splitlines()]
    assert [(line["level"], line["logger"]) for line in lines if line["job_id"] == job.id] == [
        ("info", "root"),
        ("error", "stoker"),
    ]


@only_sqlite
def test_a_trace_continues_from_the_enqueue_into_the_run(project):
    tasks = project.define(
        """
    @app.task
    def work(): pass

    def trace_to_marks():
        from opentelemetry import trace
        from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

        class Marks(SpanProcessor):
            def on_end(self, span):
                parent = span.parent and span.parent.span_id
                own = span.context
                mark("spans", f"{span.name} {own.trace_id} {own.span_id} {parent}")

        provider = TracerProvider()
        provider.add_span_processor(Marks())
        trace.set_tracer_provider(provider)

    app.on_worker_start(trace_to_marks)

    if __name__ == "__main__":
        trace_to_marks()
        work.enqueue()
    """
    )
    project.server()
    project.spawn([sys.executable, tasks.__file__])
    until(lambda: len(project.marks("spans")) == 2)
    enqueue, run = sorted(line.split() for line in project.marks("spans"))
    assert (enqueue[:2], run[:2]) == (["enqueue", tasks.work.name], ["run", tasks.work.name])
    assert (run[2], run[4]) == (enqueue[2], enqueue[3])


@only_sqlite
def test_the_apps_own_log_handlers_get_no_secret_arguments(project):
    tasks = project.define("""
    if "pytest" not in sys.modules:
        logging.basicConfig(format="own %(message)s")

        class Structured(logging.Handler):
            def emit(self, record):
                if record.exc_info:
                    text = logging.Formatter().formatException(record.exc_info)
                    print("structured", repr(text), flush=True)

        logging.getLogger().addHandler(Structured())

    @app.task
    def sign_in(password: str):
        try:
            raise ValueError(f"Wrong: {password}")
        except ValueError:
            logging.exception("Tried %s, 100%% sure", password)
    """)
    server = project.start("server", f"{tasks.__name__}:app")
    tasks.sign_in.enqueue("hunter2-x").wait(30)
    assert "own Tried [hidden], 100% sure" in server.output
    assert server.output.count("ValueError: Wrong: [hidden]") == 2
    assert "hunter2-x" not in server.output


@only_sqlite
def test_structured_log_fields_lose_their_secrets_and_keep_their_shape(project):
    tasks = project.define("""
    import json, types

    class Structured(logging.Handler):
        def emit(self, record):
            if record.name == "audit":
                mark("record", json.dumps([record.msg, record.sent, record.count], default=str))
            else:
                mark("plain", record.getMessage())

    if "pytest" not in sys.modules:
        logging.getLogger().addHandler(Structured())

    class Detached:
        def __repr__(self):
            raise RuntimeError("no session")

    @app.task
    def sign_in(password: str):
        logging.warning("Tried %s", password, extra={"rows": [Detached()]})
        sent = {"form": [password, 7], "user": types.SimpleNamespace(word=password)}
        event = {"event": "tried", "with": password}
        logging.getLogger("audit").warning(event, extra={"sent": sent, "count": 3})
        return [event["with"] == password, sent["form"] == [password, 7]]
    """)
    project.start("server", f"{tasks.__name__}:app")
    assert tasks.sign_in.enqueue("hunter2-x").wait(30) == [True, True]
    assert "Tried [hidden]" in project.marks("plain")
    assert json.loads(*project.marks("record")) == [
        {"event": "tried", "with": "[hidden]"},
        {"form": ["[hidden]", 7], "user": "namespace(word='[hidden]')"},
        3,
    ]


@only_sqlite
def test_a_quiet_server_still_keeps_what_jobs_log(project):
    tasks = project.define('@app.task\ndef talk(): logging.info("hello")', log_level="error")
    server = project.start("server", f"{tasks.__name__}:app")
    job = tasks.talk.enqueue()
    job.wait(30)
    assert [line.message for line in tasks.app.admin.log(job.id).lines] == ["hello"]
    assert server.output == ""


@only_sqlite
def test_a_worker_that_enqueues_nothing_loads_no_storage(project):
    tasks = project.define('@app.task\ndef loaded(): return "sqlalchemy" in sys.modules')
    project.server()
    assert tasks.loaded.enqueue().wait(30) is False
