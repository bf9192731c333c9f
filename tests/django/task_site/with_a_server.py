"""Run while a real server is up."""

import time
from pathlib import Path

import django
from django.db import transaction

django.setup()

from shop import tasks, unreached, views  # noqa: E402
from shop.api import exceptions  # noqa: E402

from stoker import JobFailed  # noqa: E402
from stoker.django import app  # noqa: E402


def finished(result):
    while not result.is_finished:
        time.sleep(0.02)
        result.refresh()
    return result


with transaction.atomic():
    undone = tasks.add.enqueue(1)
    assert tasks.add.get_result(undone.id).status == "READY"
    transaction.set_rollback(True)
try:
    undone.refresh()
except exceptions.TaskResultDoesNotExist:
    pass
else:
    raise AssertionError("The job outlived its transaction.")

forgotten = unreached.forgotten.enqueue()
expected = [
    (tasks.add.enqueue(1, 2), 3),
    (tasks.fetch.enqueue("good"), 1),
    (tasks.on_thread.enqueue(), True),
    (views.in_views.enqueue(), "found"),
    (tasks.elsewhere.using(backend="default").enqueue(), "moved"),
]
for result, value in expected:
    assert finished(result).return_value == value
    assert f"{result.id} SUCCESSFUL" in Path("finished").read_text()

flaky = finished(tasks.flaky.enqueue(2))
assert flaky.return_value == [flaky.id, "RUNNING", 0, 2, flaky.worker_ids]
assert flaky.attempts == 3

for result, error in [
    (tasks.charge.enqueue("hunter2-secret"), tasks.Declined),
    (tasks.hang.enqueue(), TimeoutError),
    (tasks.crash.enqueue(), JobFailed),
]:
    assert [each.exception_class for each in finished(result).errors] == [error], result
    assert (result.status, result.attempts) == ("FAILED", 1)
    assert (f"{result.id} FAILED" in Path("finished").read_text()) == (error is not JobFailed)
[handler] = app.admin.job(int(result.id)).children
assert finished(tasks.note_failure.get_result(str(handler.id))).return_value == int(result.id)

assert "include" in str(app.admin.job(int(forgotten.id)).diagnosis)
form = app.admin.task_form("shop.tasks.flaky")
assert [field.name for field in form.fields] == ["failures"]
assert (
    finished(tasks.add.get_result(app.admin.run_task("shop.tasks.add", {"a": 4}))).return_value == 5
)
