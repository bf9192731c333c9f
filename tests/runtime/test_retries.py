import pytest

from stoker import JobFailed
from stoker.values.task_spec import default_delay
from tests.support.machine import until

TASKS = """
@app.task(queue="reports", retries=2, backoff=[0.05, 0.3])
def flaky(name: str, succeed_on: int):
    job = current_job()
    mark(name, f"{job.attempt} {job.queue} {time.time()}")
    if len((HERE / f"{name}.marks").read_text().splitlines()) < succeed_on:
        raise ValueError("not yet")

@app.task(backoff=lambda attempt: 1 / 0)
def broken_backoff():
    raise ValueError("first")

@app.task(backoff=lambda attempt: 1000 * attempt)
def patient():
    raise ValueError

@app.task(retries=3, backoff=0, retry_on=ConnectionError)
def picky(name: str, error: str):
    mark(name)
    raise {"connection": ConnectionResetError(), "value": ValueError(), "fail": Fail("why")}[error]

@app.task(retries=1, backoff=1000, retry_on=lambda error: False)
async def asks_again():
    if current_job().attempt == 1:
        raise Retry(after=0.05)
    return current_job().attempt

@app.task(retries=1, backoff=0, on_exhausted="Delete")
def disposable():
    raise ValueError("gone")
"""


def attempts(project, name):
    return [line.split() for line in project.marks(name)]


def test_retries_follow_the_backoff_and_show_in_the_history(served, tasks, admin):
    job = tasks.flaky.enqueue("third", 3)
    job.wait(30)
    first, second, third = (float(line[2]) for line in attempts(served, "third"))
    assert second - first >= 0.05
    assert third - second >= 0.3
    info = admin.job(job.id)
    assert info.error is None
    failed_attempt = ["enqueued", "processing", "scheduled"]
    assert [entry.state for entry in info.history] == [
        *failed_attempt * 2,
        "enqueued",
        "processing",
        "succeeded",
    ]
    assert [entry.error.message for entry in info.history if entry.error] == ["not yet"] * 2


def test_a_requeued_job_keeps_its_queue_and_gets_fresh_retries(served, tasks, admin):
    job = tasks.flaky.enqueue("sixth", 6)
    with pytest.raises(JobFailed, match="ValueError: not yet") as failure:
        job.wait(30)
    assert 'raise ValueError("not yet")' in failure.value.error.traceback
    assert admin.requeue([job.id], state="failed").changed == [job.id]
    job.wait(30)
    assert [line[:2] for line in attempts(served, "sixth")] == [[n, "reports"] for n in "123123"]


def test_a_jobs_own_retries_override_its_tasks(served, tasks):
    with pytest.raises(JobFailed):
        tasks.flaky.using(retries=0).enqueue("once", 2).wait(30)
    assert len(served.marks("once")) == 1


def test_a_backoff_that_raises_falls_back_and_says_so(tasks, admin):
    job = tasks.broken_backoff.enqueue()
    [entry, *_] = until(lambda: [entry for entry in admin.job(job.id).history if entry.error])
    assert (entry.state, entry.error.message) == ("scheduled", "first")
    assert "ZeroDivisionError" in entry.message
    admin.delete([job.id])


def test_a_backoff_function_gets_the_attempt(tasks, admin):
    job = tasks.patient.enqueue()
    until(lambda: job.state == "scheduled")
    info = admin.job(job.id)
    assert info.diagnosis.code == "retrying"
    assert (info.due_at - info.history[-1].at).total_seconds() == pytest.approx(1000, abs=0.01)


@pytest.mark.parametrize(("error", "runs"), [("connection", 4), ("value", 1), ("fail", 1)])
def test_only_chosen_errors_are_retried(served, tasks, error, runs):
    with pytest.raises(JobFailed):
        tasks.picky.enqueue(error, error).wait(30)
    assert len(served.marks(error)) == runs


def test_retry_sets_its_own_delay_whatever_the_tasks_rules(tasks):
    assert tasks.asks_again.enqueue().wait(30) == 2


def test_a_task_may_choose_deletion_when_retries_are_used_up(tasks):
    with pytest.raises(JobFailed, match="was deleted: ValueError: gone") as failure:
        tasks.disposable.enqueue().wait(30)
    assert failure.value.state == "deleted"


def test_default_delays_grow_with_jitter_up_to_an_hour():
    delays = [default_delay(attempt) for attempt in range(1, 9)]
    assert delays == sorted(delays)
    assert 1.6 <= delays[0] <= 2
    assert 2880 <= default_delay(10**6) <= 3600
    assert len({default_delay(3) for _ in range(5)}) > 1
