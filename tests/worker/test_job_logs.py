"""A job's lines reach its page once, and the server's stay visible, however the app logs."""

import subprocess
import sys

import pytest

from stoker.errors import ResultNotStored

SECRET = "hunter2-xyz"
SETTINGS = {"workers": 1, "threads": 20}
TASKS = """
import io, logging.config, logging.handlers, queue

old = logging.getLogger("shop.old")

@app.on_worker_start
def configure():
    logging.config.dictConfig({"version": 1})

def own_handler(logger="", level=0):
    handler = logging.StreamHandler(io.StringIO())
    handler.setLevel(level)
    logging.getLogger(logger).addHandler(handler)
    return handler

def reset():
    logging.root.handlers.clear()
    logging.root.setLevel(logging.WARNING)
    for logger in (old, logging.getLogger("shop")):
        logger.handlers, logger.filters, logger.propagate, logger.disabled = [], [], True, False
        logger.setLevel(0)

@app.task(retries=0)
def arranged(code: str):
    reset()
    names = dict(globals(), own=own_handler(), after=lambda: None)
    exec(code, names)
    for level in ("debug", "info", "warning"):
        getattr(old, level)(level)
    names["after"]()
    return names["own"].stream.getvalue().split()

@app.task(retries=0)
def lose_result(password: str, code: str):
    reset()
    exec(code)
    return {"rows": [{password: object()}]}
"""
QUEUED = """
lines = queue.Queue()
logging.root.handlers = [logging.handlers.QueueHandler(lines)]
listener = logging.handlers.QueueListener(lines, own)
listener.start()
after = listener.stop
"""
FROM_FILE = r"""
sections = "[loggers]", "keys=root", "[handlers]", "keys=", "[formatters]", "keys=", "[logger_root]"
logging.config.fileConfig(io.StringIO("\n".join([*sections, "handlers="])))
"""
FORWARDED = """
class Forward(logging.Handler):
    def emit(self, record):
        logging.root.handle(record)
old.propagate = False
old.addHandler(Forward())
"""


def page(project, job):
    return [line.message for line in project.module.app.admin.log(job.id).lines]


@pytest.mark.parametrize(
    ("code", "on_page", "in_own_handler"),
    [
        ("", "info warning", "warning"),
        ("logging.root.setLevel('DEBUG')", "debug info warning", "debug info warning"),
        ("logging.root.setLevel('ERROR')", "", ""),
        ("logging.getLogger('shop').setLevel('WARNING')", "warning", "warning"),
        ("old.propagate = False; own = own_handler('shop.old')", "info warning", "warning"),
        ("old.setLevel('INFO'); own = own_handler('shop', 40)", "info warning", ""),
        ("logging.config.dictConfig({'version': 1})", "info warning", ""),
        ("logging.basicConfig(force=True, handlers=[logging.NullHandler()])", "info warning", ""),
        pytest.param(FROM_FILE, "info warning", "", id="fileConfig"),
        ("old.addFilter(lambda record: record.msg != 'warning')", "info", ""),
        pytest.param(QUEUED, "info warning", "warning", id="queued"),
        pytest.param(FORWARDED, "info warning", "warning", id="forwarded"),
    ],
)
def test_lines_reach_the_page_and_no_new_handler(shared, code, on_page, in_own_handler):
    job = shared.module.arranged.enqueue(code)
    assert job.wait(30) == in_own_handler.split()
    assert page(shared, job) == on_page.split()


@pytest.mark.parametrize(
    "code",
    [
        "logging.config.dictConfig({'version': 1})",
        "logging.basicConfig(force=True, handlers=[logging.NullHandler()])",
    ],
)
def test_a_lost_result_is_named_in_both_logs_whatever_the_job_configured(shared, code):
    job = shared.module.lose_result.enqueue(SECRET, code)
    with pytest.raises(ResultNotStored) as raised:
        job.wait(30)
    assert SECRET not in str(raised.value)
    (line,) = page(shared, job)
    assert 'was not stored. The value at result["rows"][0]["[hidden]"], an object, cannot' in line
    output = shared._processes[0].output
    assert f"[job {job.id}] {line}" in output and SECRET not in output


@pytest.mark.parametrize(
    ("config", "shown"),
    [
        ({}, ["INFO", "ERROR"]),
        ({"root": {"handlers": ["null"]}}, ["INFO", "ERROR"]),
        ({"root": {"handlers": ["own"]}}, ["own:INFO", "own:ERROR"]),
        ({"loggers": {"stoker": {"handlers": ["own"]}}}, ["own:INFO", "own:ERROR"]),
        ({"loggers": {"stoker": {"level": "ERROR"}}}, ["ERROR"]),
        ({"loggers": {"stoker": {"handlers": ["null"]}}}, []),
    ],
)
def test_only_naming_the_servers_logger_silences_it(config, shown):
    config |= {
        "version": 1,
        "formatters": {"own": {"format": "own:%(levelname)s %(message)s"}},
        "handlers": {
            "null": {"class": "logging.NullHandler"},
            "own": {"class": "logging.StreamHandler", "formatter": "own"},
        },
    }
    script = f"""if True:
        import logging.config
        from stoker.runtime import logs
        from stoker.settings import Settings

        log = logging.getLogger("stoker.alerts")
        logging.config.dictConfig({config})
        logs.configure(Settings())
        log.info("line")
        log.error("line")
    """
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert [line.split()[-2] for line in run.stderr.splitlines()] == shown
