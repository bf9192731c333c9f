from itertools import accumulate

import pytest

from tests.support.machine import until

pytestmark = pytest.mark.slow

SERVERS = 2
SETTINGS = {"workers": 3}
TASKS = """
def span(name, key, seconds):
    mark(name, f"{time.time()} 1 {key}")
    time.sleep(seconds)
    mark(name, f"{time.time()} -1 {key}")

@app.task(concurrency=2)
def two_at_once():
    span("two", "", 0.05)

@app.task(concurrency=1, limit_key="{customer}")
async def per_customer(customer: int):
    await asyncio.to_thread(span, "keyed", customer, 0.02)

@app.task(concurrency=1, limit_key="{key}")
def held(key: str, name: str = ""):
    if name:
        hold(name)

@app.task(rate="10/s")
def throttled():
    pass

@app.task(rate="1/h", limit_key="{user}")
def hourly(user: int):
    pass

shared = app.limit("shared", concurrency=2)

@app.task(limits=[shared])
def shares_plain():
    span("shared", "", 0.02)

@app.task(limits=[shared], queue="other")
async def shares_async():
    await asyncio.to_thread(span, "shared", "", 0.02)

@app.task(limits=[shared], threaded=True)
def shares_threaded():
    span("shared", "", 0.02)

@app.task
def unrelated():
    return "ran"
"""


def most_at_once(lines):
    changes = sorted((float(at), int(change)) for at, change, *_ in map(str.split, lines))
    return max(accumulate(change for _, change in changes))


def test_concurrency_holds_across_servers(served, tasks):
    for job in tasks.two_at_once.enqueue_many([{}] * 30):
        job.wait(60)
    assert most_at_once(served.marks("two")) == 2


def test_a_shared_limit_holds_across_tasks_queues_and_servers(served, tasks):
    sharing = (tasks.shares_plain, tasks.shares_async, tasks.shares_threaded)
    for job in [task.enqueue() for task in sharing * 8]:
        job.wait(60)
    assert most_at_once(served.marks("shared")) == 2


def test_each_key_has_its_own_limit(served, tasks):
    for job in tasks.per_customer.enqueue_many({"customer": n % 4} for n in range(60)):
        job.wait(60)
    lines = served.marks("keyed")
    assert most_at_once(lines) > 1
    assert [most_at_once(line for line in lines if line.endswith(f" {n}")) for n in range(4)] == [
        1
    ] * 4


def test_no_window_holds_more_starts_than_the_rate(tasks, admin):
    jobs = tasks.throttled.enqueue_many([{}] * 25)
    for job in jobs:
        job.wait(60)
    starts = sorted(admin.job(job.id).started_at.timestamp() for job in jobs)
    # A busy machine can delay a start after its claim, but never by this much.
    assert min(later - earlier for earlier, later in zip(starts, starts[10:], strict=False)) > 0.7
    assert starts[-1] - starts[0] > 1.7


def test_jobs_behind_many_exhausted_keys_still_get_their_turn(tasks, admin):
    first = tasks.hourly.enqueue_many({"user": user} for user in range(700))
    second = tasks.hourly.enqueue_many({"user": user} for user in range(700))
    tasks.hourly.enqueue(999).wait(60)
    for job in first:
        job.wait(60)
    assert admin.job(second[0].id).diagnosis.code == "limited"
    assert len(admin.delete([job.id for job in second], state="enqueued").changed) == 700


def test_a_long_backlog_on_a_full_key_holds_up_nothing_else(served, tasks, admin):
    holder = tasks.held.enqueue("busy", "line")
    until(lambda: holder.state == "processing")
    line = tasks.held.enqueue_many([{"key": "busy"}] * 100_000)
    assert tasks.unrelated.enqueue().wait(30) == "ran"
    tasks.held.enqueue("other").wait(30)
    assert admin.counts()["processing"] == 1
    waiting = admin.job(line[0].id)
    assert (waiting.diagnosis.code, waiting.failures) == ("limited", 0)
    assert str(holder.id) in [link.target for link in waiting.diagnosis.links]
    served.release("line")
    line[5].wait(30)
    admin.pause_task(tasks.held.name)
