"""`queue_workers` and `worker_max_jobs`."""

from collections import Counter

import pytest

from stoker import ConfigurationError
from stoker.settings import Settings
from tests.support.hanging import new_key
from tests.support.machine import until

SETTINGS = {"workers": 3, "queue_workers": {"OCR": 2, "video": 1}}
TASKS = """
@app.task
def plain():
    return os.getpid()

@app.task(threaded=True)
def threaded():
    return os.getpid()

@app.task
async def on_loop():
    return os.getpid()

@app.task
def held(key: str):
    mark(key, os.getpid())
    hold(key)
    return os.getpid()

@app.on_worker_stop
def stopped():
    mark("stopped", os.getpid())
"""


def processes(*lists):
    return Counter(job.wait(30) for jobs in lists for job in jobs)


def test_a_queue_has_the_same_few_workers_and_leaves_the_rest_to_others(shared):
    tasks, key = shared.module, new_key()
    slow = tasks.held.using(queue="ocr").enqueue_many([{"key": key}] * 6)
    until(lambda: len(shared.marks(key)) == 2)
    others = processes(tasks.plain.enqueue_many([{}] * 20))
    assert len(shared.marks(key)) == 2
    shared.release(key)
    own = processes(slow)
    assert len(own) == 2
    assert own.keys().isdisjoint(others)
    # A queue takes any idle worker, so the worker is its own only from its first job there.
    video_worker = tasks.plain.using(queue="video").enqueue().wait(30)
    assert video_worker not in own

    mixed = {queue: [] for queue in ("ocr", "video", "default")}
    for task in (tasks.plain, tasks.threaded, tasks.on_loop) * 2:
        for queue, lists in mixed.items():
            lists.append(task.using(queue=queue).enqueue_many([{}] * 100))
    ocr, video, default = (processes(*lists).keys() for lists in mixed.values())
    assert ocr <= own.keys()
    assert video == {video_worker}
    assert default.isdisjoint({*own, video_worker})


def test_all_queues_together_run_no_more_jobs_than_the_server_has_workers(shared):
    tasks, first, second = shared.module, new_key(), new_key()
    jobs = tasks.held.enqueue_many([{"key": first}] * 3)
    until(lambda: len(shared.marks(first)) == 3)
    waiting = tasks.held.using(queue="ocr").enqueue(second)
    tasks.threaded.enqueue().wait(30)
    assert waiting.state == "enqueued"
    shared.release(first)
    shared.release(second)
    assert waiting.wait(30) not in processes(jobs)


def test_a_queue_that_loses_its_worker_does_not_take_the_last_one_of_the_others(local):
    tasks = local.define(TASKS, workers=1, queue_workers={"ocr": 1})
    local.server()
    lost = tasks.held.using(queue="ocr", retries=0).enqueue("lost")
    until(lambda: local.marks("lost"))
    # A threaded job needs no room among the plain ones.
    other = tasks.threaded.enqueue().wait(30)
    waiting = tasks.plain.using(queue="ocr").enqueue()
    tasks.app.admin.delete([lost.id])
    assert waiting.wait(30) != other


def test_a_worker_is_replaced_after_its_last_job_and_runs_its_stop_hooks(local):
    tasks = local.define(TASKS, workers=1, worker_max_jobs=7)
    lists = [task.enqueue_many([{}] * 10) for task in (tasks.plain, tasks.threaded, tasks.on_loop)]
    local.server()
    counts = processes(*lists)
    assert max(counts.values()) == 7
    full = {str(pid) for pid, count in counts.items() if count == 7}
    until(lambda: full <= set(local.marks("stopped")))
    assert {len(tasks.app.admin.job(job.id).runs) for jobs in lists for job in jobs} == {1}


@pytest.mark.parametrize(
    "text", ["ocr=2,big:video=1", " OCR = 2 , big:video: 1, ", '{"ocr": 2, "big:video": 1}']
)
def test_queue_workers_may_be_typed_in_several_ways(monkeypatch, text):
    monkeypatch.setenv("STOKER_QUEUE_WORKERS", text)
    assert Settings.load().queue_workers == {"ocr": 2, "big:video": 1}


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ("ocr", 'must look like "ocr=2,video=1"'),
        ("ocr=two", "valid integer"),
        ({"ocr": 0}, "greater than or equal to 1"),
        ({"ocr": 1, "OCR": 2}, "two numbers for the queue ocr"),
    ],
)
def test_bad_queue_workers_are_refused(value, reason):
    with pytest.raises(ConfigurationError, match=f"queue_workers.*{reason}"):
        Settings.load(queue_workers=value)
