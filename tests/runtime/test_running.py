import asyncio
import time
from datetime import UTC, date, datetime, timedelta

import pytest
from starlette.testclient import TestClient

from stoker import JobFailed, NotFound, ResultNotStored
from stoker.dashboard import User, create_dashboard
from tests.support.machine import until

SETTINGS = {"workers": 3}
TASKS = """
import multiprocessing
from pydantic import BaseModel, SecretStr

class Report(BaseModel):
    customer_id: int
    month: date

@app.task
def build_report(customer_id: int, month: date) -> Report:
    return Report(customer_id=customer_id, month=month)

@app.task
async def double(number: int) -> int:
    await asyncio.sleep(0)
    return 2 * number

@app.task
def square(number: int) -> int:
    return number * number

@app.task
def describe_self():
    job = current_job()
    return [job.id, job.attempt, job.task, job.queue, job.due_at.timestamp(), time.time()]

@app.task(retries=0)
def leave(how: str):
    if how == "exit":
        sys.exit(3)
    raise asyncio.CancelledError if how == "cancel" else KeyboardInterrupt

@app.task(retries=0)
async def leave_async(how: str):
    async def inner():
        leave(how)
    await asyncio.create_task(inner())

@app.task(retries=0)
def awkward(where: str, kind: str):
    text = {"nul": "a\\0b", "huge": "x" * 10_000_000, "surrogate": "a\\udc80b"}[kind]
    if where == "error":
        raise ValueError(text)
    logging.getLogger("shop").warning(text)
    return text

@app.task
def unstorable():
    return object()

@app.task
def with_pool(method: str) -> list[int]:
    with multiprocessing.get_context(method).Pool(2) as pool:
        return pool.map(square, [1, 2, 3])

@app.task
def with_asyncio_run() -> int:
    return asyncio.run(double(4))

@app.task
def fan_out() -> int:
    return square.enqueue(5).id

@app.task
def narrate(name: str, lines: int):
    current_job().progress(1, 4)
    current_job().progress(3, 4)
    for number in range(1, lines + 1):
        logging.getLogger("shop").info("line %d", number)
    hold(name)

@app.task(retries=0)
def leak(login: dict, pin: SecretStr):
    logging.error("Using %s", login["password"])
    mark("leak", f"{login['password']} {pin.get_secret_value()}")
    raise ValueError(f"{login} and {pin.get_secret_value()} were refused")

together = []

@app.task
async def meet(count: int):
    together.append(1)
    while len(together) < count:
        await asyncio.sleep(0.01)
    return os.getpid()
"""


def test_typed_arguments_and_results_survive_the_trip(tasks):
    job = tasks.build_report.enqueue(42, month=date(2027, 1, 1))
    assert job.wait(30) == tasks.Report(customer_id=42, month=date(2027, 1, 1))
    assert tasks.app.job(job.id).wait(0).customer_id == 42
    assert tasks.app.job(f" {job.id}") == job
    assert job.state == "succeeded"


def test_history_shows_every_state_of_an_ordinary_job(tasks, admin):
    job = tasks.square.using(delay=0.1).enqueue(3)
    job.wait(30)
    states = [entry.state for entry in admin.job(job.id).history]
    assert states == ["scheduled", "enqueued", "processing", "succeeded"]


def test_async_task_is_enqueued_and_awaited_from_a_loop(tasks):
    async def main():
        one = await tasks.double.enqueue_async(21)
        many = await tasks.double.enqueue_many_async([{"number": 1}, {"number": 2}])
        return [await job.wait_async(30) for job in (one, *many)]

    assert asyncio.run(main()) == [42, 2, 4]


def test_async_jobs_share_one_process_beyond_the_number_of_workers(tasks):
    jobs = tasks.meet.enqueue_many([{"count": 30}] * 30)
    assert len({job.wait(30) for job in jobs}) == 1


@pytest.mark.parametrize(
    ("name", "rule"), [("square", lambda n: n * n), ("double", lambda n: 2 * n)]
)
def test_each_of_many_jobs_gets_its_own_result(tasks, admin, name, rule):
    jobs = getattr(tasks, name).enqueue_many({"number": number} for number in range(3000))
    assert [job.wait(60) for job in jobs[::37]] == list(map(rule, range(0, 3000, 37)))
    until(lambda: admin.counts()["enqueued"] + admin.counts()["processing"] == 0)


def test_a_job_knows_itself_and_starts_no_earlier_than_its_time(tasks):
    at = datetime.now(UTC) + timedelta(seconds=0.5)
    job = tasks.describe_self.using(at=at, queue=" Reports ").enqueue()
    *identity, due_at, started_at = job.wait(30)
    assert identity == [job.id, 1, tasks.describe_self.name, "reports"]
    assert due_at == pytest.approx(at.timestamp(), abs=0.001)
    assert started_at >= due_at


@pytest.mark.parametrize("name", ["leave", "leave_async"])
@pytest.mark.parametrize(
    ("how", "raised"),
    [("exit", "SystemExit"), ("cancel", "CancelledError"), ("ctrl-c", "KeyboardInterrupt")],
)
def test_exit_and_cancellation_are_ordinary_failures(tasks, name, how, raised):
    with pytest.raises(JobFailed) as failure:
        getattr(tasks, name).enqueue(how).wait(30)
    assert failure.value.error.type == raised
    assert tasks.double.enqueue(1).wait(30) == 2


@pytest.mark.parametrize(
    ("kind", "shown"), [("nul", "a\\x00b"), ("huge", "trimmed"), ("surrogate", "a\\udc80b")]
)
def test_awkward_text_is_cleaned_and_trimmed(tasks, admin, kind, shown):
    failing, logging = tasks.awkward.enqueue("error", kind), tasks.awkward.enqueue("log", kind)
    with pytest.raises(JobFailed):
        failing.wait(60)
    error = admin.job(failing.id).error
    assert shown in error.message
    assert len(error.message) + len(error.traceback) < 40_000
    result = logging.wait(60)
    assert result == "a\0b" if kind == "nul" else shown in result
    line = admin.log(logging.id).lines[0]
    assert shown in line.message
    assert len(line.message) < 5_000
    pages = TestClient(create_dashboard(tasks.app, authorize=lambda _: User("dana", "viewer")))
    for job in (failing, logging):
        page = pages.get(f"/jobs/{job.id}")
        assert (page.status_code, shown in page.text) == (200, True)


def test_a_result_that_cannot_be_stored_does_not_rerun_the_job(tasks):
    job = tasks.unstorable.enqueue()
    with pytest.raises(ResultNotStored, match="object"):
        job.wait(30)
    assert job.state == "succeeded"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_job_may_use_multiprocessing(tasks, method):
    assert tasks.with_pool.enqueue(method).wait(60) == [1, 4, 9]


def test_a_job_may_call_asyncio_run_and_enqueue(tasks):
    assert tasks.with_asyncio_run.enqueue().wait(30) == 8
    assert tasks.app.job(tasks.fan_out.enqueue().wait(30)).wait(30) == 25


def test_progress_and_the_last_log_lines_show_while_it_runs(served, tasks, admin):
    job = tasks.narrate.enqueue("narrate", 2500)
    until(lambda: [line.message for line in admin.log(job.id).lines[-1:]] == ["line 2500"])
    assert [line.message for line in admin.log(job.id).lines] == [
        f"line {n}" for n in range(1501, 2501)
    ]
    until(
        lambda: (
            (progress := admin.job(job.id).progress) and (progress.done, progress.total) == (3, 4)
        )
    )
    assert job.state == "processing"
    served.release("narrate")
    job.wait(30)


def test_secrets_reach_the_job_but_neither_its_error_nor_any_log(served, tasks, admin):
    job = tasks.leak.enqueue({"user": "ann", "password": "hunter2-x"}, tasks.SecretStr("p1n-9876"))
    with pytest.raises(JobFailed) as failure:
        job.wait(30)
    assert served.marks("leak") == ["hunter2-x p1n-9876"]
    log = served.directory / "process-1.log"
    until(lambda: "were refused" in log.read_text())
    told = f"{failure.value} {failure.value.error.traceback} {admin.log(job.id)} {log.read_text()}"
    assert "Using [hidden]" in told
    assert "hunter2-x" not in told
    assert "p1n-9876" not in told


def test_wait_times_out_with_the_diagnosis(tasks, admin):
    job = tasks.square.using(delay=timedelta(hours=1)).enqueue(2)
    started = time.monotonic()
    with pytest.raises(TimeoutError, match="scheduled") as timeout:
        job.wait(0.2)
    assert time.monotonic() - started >= 0.2
    assert timeout.value.diagnosis.code == "scheduled"
    admin.delete([job.id])
    with pytest.raises(JobFailed, match="was deleted"):
        job.wait(30)


@pytest.mark.parametrize("job_id", [10**9, 10**30, -1, "latest"])
def test_an_unknown_id_is_not_found(tasks, job_id):
    with pytest.raises(NotFound, match=str(job_id)):
        tasks.app.job(job_id)
