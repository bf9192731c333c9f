"""Steps and waits in real workers."""

import pytest

from tests.support.machine import until

SETTINGS = {"workers": 2}
TASKS = """
from stoker import StepError

@app.task
def double(n: int) -> int:
    return 2 * n

def order(name):
    job = current_job()
    job.step("charge", mark, name, "charged")
    job.sleep("cool-off", 0.05)
    try:
        job.wait_for("never", timeout=0.05)
    except TimeoutError:
        return job.fan_out("doubles", double, [{"n": n} for n in job.wait_for("parts")])

plain = app.task(order, name="plain")
threaded = app.task(order, name="threaded", threaded=True)

@app.task
async def awaiting(name):
    job = current_job()
    await job.step_async("charge", mark, name, "charged")
    await job.sleep_async("cool-off", 0.05)
    parts = await job.wait_for_async("parts")
    return await job.fan_out_async("doubles", double, [{"n": n} for n in parts])

def pay(name):
    mark(name, current_job().idempotency_key)
    if current_job().attempt == 1:
        hold(name)
        os.kill(os.getpid(), signal.SIGKILL)

@app.task(backoff=0)
def crash(name):
    current_job().step("first", mark, name, "first")
    current_job().step("pay", pay, name)

@app.task
def overtaken(name, in_step):
    job = current_job()
    with job.shield():
        if not in_step:
            mark(name, "a"), hold(name), time.sleep(0.15)
        for step in "ab":
            try:
                job.step(step, lambda: (mark(name, step), hold(name)))
            except StepError as error:
                mark(name, error)
"""


def test_jobs_of_each_mode_wait_without_a_worker(served, tasks):
    modes = {"plain": tasks.plain, "threaded": tasks.threaded, "async": tasks.awaiting}
    jobs = [task.enqueue(f"{mode}-{n}") for mode, task in modes.items() for n in range(4)]
    for n, job in enumerate(jobs):
        if n % 2:
            until(lambda job=job: job.state == "awaiting")
        job.signal("parts", [n, 1])
    assert [job.wait(30) for job in jobs] == [[2 * n, 2] for n in range(12)]
    assert {tuple(served.marks(f"{mode}-{n}")) for mode in modes for n in range(4)} == {
        ("charged",)
    }


def test_a_crash_repeats_only_the_step_that_it_cut_short(served, tasks, admin):
    job = tasks.crash.enqueue("crash")
    until(lambda: "pay" in str(admin.job(job.id).diagnosis))
    served.release("crash")
    job.wait(30)
    first, key, same_key = served.marks("crash")
    assert (first, key) == ("first", same_key)


@pytest.mark.parametrize("in_step", [False, True])
def test_a_superseded_run_stores_nothing_and_makes_no_further_step(served, tasks, admin, in_step):
    job = tasks.overtaken.enqueue(name := f"overtaken-{in_step}", in_step)
    until(lambda: served.marks(name))
    with tasks.app.database.write() as tx:
        superseding = (
            f"UPDATE stoker_jobs SET state = 'failed', finished_at = 1 WHERE id = {job.id}"
        )
        tx.connection.exec_driver_sql(superseding)
    served.release(name)
    until(lambda: len(served.marks(name)) == 3)
    refusal = f"This run was superseded: job {job.id} has moved on without it."
    assert served.marks(name) == ["a", refusal, refusal]
    assert admin.job(job.id).steps == []


def test_steps_share_round_trips_and_outlast_a_lost_reply(remote, proxy):
    remote.url = proxy.route(remote.url)
    tasks = remote.define(
        """
        async def work(n):
            mark("effects", n)
            while not (HERE / "go.open").exists():
                await asyncio.sleep(0.02)

        @app.task(retries=0)
        async def many(n):
            await current_job().step_async("a", work, n)
        """
    )
    remote.server()
    jobs = tasks.many.enqueue_many([{"n": n} for n in range(50)])
    until(lambda: len(remote.marks("effects")) == 50)
    proxy.delay = 0.02
    proxy.lose_commit_reply("step:a")
    remote.release("go")
    assert [job.wait(30) for job in jobs] == [None] * 50
    assert (len(remote.marks("effects")), proxy.replies_lost) == (50, 1)
    assert sum("INSERT INTO stoker_steps" in each for each in proxy.statements) < 15
