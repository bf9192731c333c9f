"""Show stack follows a job into whatever it waits for."""

import os
import re
from contextlib import contextmanager
from uuid import uuid4

import pytest

from stoker.values.task_spec import Mode
from stoker.worker.tracebacks import stack_of_dump
from tests.support.machine import until
from tests.support.project import Project

TASKS = """
import concurrent.futures as futures, contextlib, gc, multiprocessing, threading

POOL = futures.ThreadPoolExecutor(1)
LOOP = asyncio.new_event_loop()
threading.Thread(target=LOOP.run_forever, daemon=True).start()
SHELL = "PGPASSWORD='hunter two' cat {0}.pipe"

async def stuck(key):
    while not (HERE / f"{key}.open").exists():
        await asyncio.sleep(0.3)

async def next_door(key):
    await stuck(key)

async def blocking(key):
    hold(key)

async def rows(key):
    yield await stuck(key)

async def in_group(key):
    async with asyncio.TaskGroup() as group:
        group.create_task(stuck(key))

async def behind_an_event(key):
    event = asyncio.Event()
    task = asyncio.create_task(stuck(key))
    task.add_done_callback(lambda _: event.set())
    await event.wait()

async def iterating(key):
    async for _ in rows(key):
        pass

async def in_shell(key):
    await (await asyncio.create_subprocess_shell(SHELL.format(key))).communicate()

def in_pool(key, kind=futures.ThreadPoolExecutor):
    with kind(1) as pool:
        pool.submit(hold, key).result()

def leaving_a_pool(key):
    with futures.ThreadPoolExecutor(3) as pool:
        pool.map(hold, [key] * 3)

def joined(key, kind=threading.Thread):
    thread = kind(target=hold, args=[key])
    thread.start()
    thread.join()

def in_old_pool(key, kind):
    with kind(1) as pool:
        pool.map(hold, [key])

def unreadable(key):
    future = POOL.submit(hold, key)
    future.done = None
    future.result()

def holding(key, _variable):
    hold(key)

def freeing(key):
    gc.disable()
    freed = []
    holding(key, type("Variable", (), {"__del__": lambda _: freed.append(True)})())
    gc.enable()
    assert freed

def many(key):
    return asyncio.gather(*(asyncio.wait_for(stuck(key), 99) for _ in range(1000)))

def varied(key):
    for n in range(50):
        exec("\\n" * n + "async def one(key): await stuck(key)", globals())
        yield one(key)

ASYNC = {
    "gather": lambda key: asyncio.gather(asyncio.sleep(0), stuck(key)),
    "task group": in_group,
    "wait": lambda key: asyncio.wait([asyncio.create_task(stuck(key))]),
    "wait_for": lambda key: asyncio.wait_for(stuck(key), 99),
    "shield": lambda key: asyncio.shield(stuck(key)),
    "task": lambda key: asyncio.Task(stuck(key)),
    "event": behind_an_event,
    "async for": iterating,
    "anext": lambda key: anext(rows(key), None),
    "to_thread": lambda key: asyncio.gather(asyncio.to_thread(in_pool, key)),
    "executor": lambda key: asyncio.get_running_loop().run_in_executor(POOL, hold, key),
    "blocked subtask": lambda key: asyncio.gather(blocking(key)),
    "async shell": in_shell,
    "many": many,
    "varied": lambda key: asyncio.gather(*varied(key)),
    "neighbour": lambda key: asyncio.gather(next_door(key), asyncio.to_thread(joined, key)),
    "blocking": blocking,
}
PLAIN = {
    "result": in_pool,
    "map": lambda key: list(POOL.map(hold, [key] * 3)),
    "futures.wait": lambda key: futures.wait([POOL.submit(hold, key)]),
    "as_completed": lambda key: list(futures.as_completed([POOL.submit(hold, key)])),
    "shutdown": leaving_a_pool,
    "join": joined,
    "unreadable": unreadable,
    "freeing": freeing,
    "asyncio.run": lambda key: asyncio.run(in_group(key)),
    "asyncio.run event": lambda key: asyncio.run(behind_an_event(key)),
    "threadsafe": lambda key: asyncio.run_coroutine_threadsafe(stuck(key), LOOP).result(),
    "ThreadPool": lambda key: in_old_pool(key, multiprocessing.pool.ThreadPool),
    "process pool": lambda key: in_pool(key, futures.ProcessPoolExecutor),
    "Pool": lambda key: in_old_pool(key, multiprocessing.Pool),
    "Process": lambda key: joined(key, multiprocessing.Process),
    "shell": lambda key: subprocess.run(SHELL.format(key), shell=True),
}
import multiprocessing.pool

@app.task(retries=0)
async def awaiting(how: str, key: str):
    await ASYNC[how](key)

@app.task(retries=0)
def plain(how: str, key: str):
    PLAIN[how](key)
"""
STUCK, HOLD = r"in stuck\n +await asyncio.sleep", r"in hold\n"
EXPECTED = {
    **dict.fromkeys(
        ("gather", "task group", "wait", "shield", "task"),
        f"-- Waiting for a task\n.*{STUCK}",
    ),
    **dict.fromkeys(("asyncio.run", "threadsafe"), f"-- Waiting for a task\n.*{STUCK}"),
    **dict.fromkeys(("event", "asyncio.run event"), f"-- Also running: a task\n.*{STUCK}"),
    **dict.fromkeys(
        ("to_thread", "executor", "result", "map", "futures.wait", "as_completed", "join"),
        f"-- Waiting for a thread\n[^\n]*{HOLD}",
    ),
    **dict.fromkeys(("shell", "async shell"), r"-- Waiting for process \d+ \(cat\)"),
    "wait_for": STUCK,
    **dict.fromkeys(("async for", "anext"), f"in rows\n.*{STUCK}"),
    "unreadable": "in unreadable\n",
    "blocked subtask": f"in blocking\n.*{HOLD}",
    "shutdown": f"-- Waiting for a thread\n.*{HOLD}.*-- Also running: 2 threads",
    "ThreadPool": f"-- Also running: a thread\n.*{HOLD}",
    "process pool": r"-- Waiting for hold\(\) in a process pool \(process ids \d+\)",
    "Pool": r"-- Waiting for a call in a process pool \(process ids \d+\)",
    "Process": r"-- Waiting for process \d+ \(multiprocessing\)",
    "many": f"-- Waiting for 1,000 tasks\n.*{STUCK}",
    "varied": "-- Not shown: 30 more",
}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """The database plays no part here, so one server on SQLite does for all."""
    directory = tmp_path_factory.mktemp("stacks")
    project = Project(directory, f"sqlite:///{directory}/jobs.db")
    project.define(TASKS, workers=1, stop_grace=0.2)
    project.server()
    yield project
    project.close()


@contextmanager
def hanging(project, how, **options):
    tasks, key = project.module, uuid4().hex
    os.mkfifo(pipe := project.directory / f"{key}.pipe")
    task = tasks.awaiting if how in tasks.ASYNC else tasks.plain
    job = task.using(**options).enqueue(how, key)
    until(lambda: job.state != "enqueued")
    try:
        yield job
    finally:
        project.release(key)
        if "shell" in how:
            pipe.write_text("")
        until(lambda: job.state != "processing")


def stack_with(job, pattern):
    def matching():
        job.app.admin.request_stack(job.id)
        text = job.app.admin.stack(job.id, wait=20).text or ""
        print(text)
        return re.search(pattern, text, re.DOTALL) and text

    return until(matching, 10)


@pytest.mark.parametrize("how", EXPECTED)
def test_the_stack_reaches_the_line_that_hangs(running, how):
    with hanging(running, how) as job:
        text = stack_with(job, EXPECTED[how])
    assert len(text) < 10_000
    assert "hunter" not in text and "stoker/worker" not in text


def test_taking_a_stack_does_not_keep_the_jobs_variables_alive(running):
    with hanging(running, "freeing") as job:
        stack_with(job, HOLD)
    assert job.state == "succeeded"


def test_a_stack_has_nothing_of_the_jobs_that_share_its_loop(running):
    with hanging(running, "neighbour") as neighbour, hanging(running, "gather") as job:
        stack_with(neighbour, HOLD)
        text = stack_with(job, STUCK)
        assert "next_door" not in text and "thread" not in text
        with hanging(running, "blocking") as blocker:
            assert "in hold" not in stack_with(job, f"loop is busy with job {blocker.id}\n")


def test_a_timeout_is_placed_at_the_line_that_hung(running):
    with hanging(running, "task group", timeout=0.3) as job:
        until(lambda: job.state == "failed")
    error = job.app.admin.job(job.id).error
    assert re.search(STUCK, error.traceback)
    causes = [group.cause for group in job.app.admin.failure_groups()]
    assert [each for each in causes if re.fullmatch(r"JobTimeout at .* in stuck", each)]


def test_while_the_gil_is_held_a_dump_shows_threads_or_says_whose_they_may_be():
    dump = "".join(
        f'Thread 0x1 (most recent call first):\n  File "{file}", line 1 in {name}\n\n'
        for file, name in (("a.py", "crunch"), (re.__file__, "idle"), ("a.py", "job"))
    )
    alone = "".join(stack_of_dump(dump, Mode.PLAIN, 1).format())
    assert re.findall(r"in \w+|--.*", alone) == ["in job", "-- Also running: 1 thread", "in crunch"]
    shared = "".join(stack_of_dump(dump, Mode.ASYNC, 2).format())
    assert "or by one that shares it" in shared and "crunch" not in shared
