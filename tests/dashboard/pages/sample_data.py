"""A scene with something on every page of the dashboard."""

import json
from types import SimpleNamespace

from stoker.error_info import ErrorInfo
from stoker.storage.queue import run_reports
from stoker.values.runs import LogLine, Outcome, RunReport

TRACEBACK = """\
Traceback (most recent call last):
  File "/srv/shop/billing.py", line 40, in charge
    reply = json.loads(body)
            ^^^^^^^^^^^^^^^^
  File "/usr/lib/python3.11/json/__init__.py", line 346, in loads
    return _default_decoder.decode(s)
  File "/srv/.venv/lib/python3.11/site-packages/fast/decoder.py", line 337, in decode
    raise ValueError(s)
ValueError: not JSON

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "/srv/shop/billing.py", line 42, in charge
    raise GatewayError(reason) from error
GatewayError: {message}
"""


def gateway_error(message="declined"):
    traceback = TRACEBACK.format(message=message)
    return ErrorInfo("GatewayError", message, traceback, "billing.py:42 in charge")


def report(scene, run, *messages, progress=None):
    with scene.writing() as tx:
        lines = [
            LogLine(number, tx.now, "WARNING", "shop", message)
            for number, message in enumerate(messages, 1)
        ]
        run_reports.store(tx, [RunReport(run.job_id, run.number, progress, logs=lines)])


def populate(scene, name="plain", text="hello", **arguments):
    """`name` goes into every name, and `text` into every result, error and log."""
    task = scene.task(f"shop.{name}", queue=name, retries=3)
    alive, silent = scene.server(f"{name}:1"), scene.server(f"{name}:2", silent_for=8)
    scene.end(scene.server(f"{name}:3"))

    def ended(job, outcome, **fields):
        run = scene.start(job, alive)
        report(scene, run, text)
        scene.finish(run, outcome, **fields)
        return job

    def enqueue(**options):
        return task.using(**options).enqueue(note=text, **arguments)

    error = gateway_error(text)
    retried = ended(enqueue(), Outcome.FAILED, error=error, retry_in=0)
    scene.maintenance()
    with scene.app.batch(name) as batch:
        failed, enqueued = enqueue(batch=batch), enqueue(batch=batch)
    jobs = SimpleNamespace(
        succeeded=ended(retried, Outcome.SUCCEEDED, result=json.dumps({"said": text})),
        failed=ended(failed, Outcome.FAILED, error=error),
        retrying=ended(enqueue(), Outcome.FAILED, error=error, retry_in=600),
        enqueued=enqueued,
        scheduled=enqueue(delay=655),
        awaiting=enqueue(after=failed),
        running=enqueue(),
        overdue=enqueue(),
        aborted=enqueue(),
        deleted=enqueue(),
    )
    report(scene, scene.start(jobs.running, alive), text, progress=(3, 4))
    scene.start(jobs.overdue, alive, ago=7200)
    scene.start(jobs.aborted, silent)
    scene.admin.delete([jobs.deleted.id])
    scene.admin.add_recurring(name, task, kwargs={"note": text, **arguments}, cron="30 2 * * *")
    scene.admin.trigger_recurring(name)
    scene.admin.pause_queue("reports")
    scene.roll_up(task, succeeded=40, failed=2, ago=30)
    return jobs
