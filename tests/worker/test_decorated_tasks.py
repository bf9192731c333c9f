"""What a call returns decides how a task runs, whatever its decorators make it look like."""

import sys

import pytest

import stoker.testing
from stoker import ConfigurationError, JobFailed, ResultNotStored, Stoker
from tests.support.machine import until

SETTINGS = {"workers": 2, "retries": 0, "stop_grace": 20}
TASKS = """
import contextlib, contextvars, functools, inspect
from asgiref.sync import async_to_sync

loops = []
hooks = contextvars.ContextVar("hooks", default=())

@app.on_worker_start
async def note_loop():
    loops.append(asyncio.get_running_loop())

def wrapping(function, then=lambda value: value):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return then(function(*args, **kwargs))
    return wrapper

@app.around_run
@wrapping
def plain_hook(job):
    hooks.set((*hooks.get(), "plain"))
    try:
        yield
    except Fail:
        mark("hook saw", job.id)

@app.around_run
@wrapping
async def async_hook():
    hooks.set((*hooks.get(), "async"))
    yield

def generate():
    yield 1

async def generate_async():
    yield 1

async def return_generator():
    return generate()

async def look():
    logging.warning("looking")
    await asyncio.sleep(0)
    loops[:] = loops or [asyncio.get_running_loop()]
    return [loops == [asyncio.get_running_loop()], list(hooks.get()), current_job().id]

async def forget_to_await():
    return look()

class Later:
    def __await__(self):
        return look().__await__()

class Looker:
    async def __call__(self):
        return await look()

async def ask_for_hooks():
    return list(hooks.get())

async def hang(name: str):
    try:
        with current_job().shield():
            mark(name)
            while not (HERE / f"{name}.open").exists():
                await asyncio.sleep(0.02)
            mark(name, "left the shield")
        await asyncio.sleep(600)
    finally:
        await asyncio.sleep(0)
        mark(name, "cleaned up")

def task(name, function, **options):
    globals()[name] = app.task(function, name=name, **options)

for threaded, mode in [(False, "plain"), (True, "threaded")]:
    lazy = {"threaded": threaded, "retries": 5}
    task(f"wrapped_generator_{mode}", wrapping(generate), **lazy)
    task(f"async_generator_{mode}", lambda: generate_async(), **lazy)
    task(f"mapped_generator_{mode}", wrapping(generate, lambda values: map(str, values)), **lazy)
    task(f"context_manager_{mode}", contextlib.contextmanager(generate), **lazy)
    task(f"awaited_generator_{mode}", wrapping(return_generator), **lazy)
    task(f"consumed_{mode}", wrapping(generate, list), threaded=threaded)
    task(f"joined_{mode}", wrapping(generate, lambda rows: iter([*rows])), threaded=threaded)
    task(f"wrapped_{mode}", wrapping(look), threaded=threaded)
    task(f"awaitable_{mode}", lambda: Later(), threaded=threaded)
    task(f"run_{mode}", wrapping(ask_for_hooks, asyncio.run), threaded=threaded)
    task(f"to_sync_{mode}", lambda: async_to_sync(ask_for_hooks)(), threaded=threaded)
    task(f"hang_{mode}", wrapping(hang), threaded=threaded)
task("generator_async", return_generator, retries=5)
task("unawaited_async", forget_to_await)
task("object_async", functools.partial(Looker()))
"""
MODES = ["plain", "threaded"]
LAZY = ["wrapped_generator", "async_generator", "mapped_generator", "context_manager"]


@pytest.fixture(params=["server", "testing"])
def run(request, shared):
    """Enqueues a task by name, and gives its job."""
    tasks = shared.module
    if request.param == "server":
        yield lambda name: getattr(tasks, name).enqueue()
        return
    tasks.loops.clear()
    (shared.directory / "hook saw.marks").unlink(missing_ok=True)
    with stoker.testing.isolated(tasks.app) as jobs:
        yield lambda name: getattr(tasks, name).enqueue() and jobs.run()[0]


def in_each_mode(*names):
    return [f"{name}_{mode}" for mode in MODES for name in names]


def test_a_generator_that_nothing_runs_fails_at_once_even_if_a_hook_catches_that(shared, run):
    for name in [*in_each_mode(*LAZY, "awaited_generator"), "generator_async"]:
        job = run(name)
        with pytest.raises(JobFailed, match=f"{name} returned a generator"):
            job.wait(30)
        history = shared.module.app.admin.job(job.id).history
        assert [entry.state for entry in history] == ["enqueued", "processing", "failed"]
        assert str(job.id) in shared.marks("hook saw")


def test_a_decorator_may_run_the_generator_or_coroutine_itself(run):
    for name in in_each_mode("consumed"):
        assert run(name).wait(30) == [1]
    for name in in_each_mode("joined"):
        with pytest.raises(ResultNotStored):
            run(name).wait(30)
    for name in in_each_mode("run", "to_sync"):
        assert run(name).wait(30) == ["plain"]


def test_what_a_call_returns_is_awaited_on_the_workers_loop_inside_every_hook(run):
    for name in [*in_each_mode("wrapped", "awaitable"), "unawaited_async", "object_async"]:
        job = run(name)
        assert job.wait(30) == [True, ["plain", "async"], job.id], name


@pytest.mark.parametrize("mode", MODES)
def test_a_returned_coroutine_has_a_log_a_stack_and_a_timeout(shared, mode):
    tasks, admin = shared.module, shared.module.app.admin
    job = getattr(tasks, f"wrapped_{mode}").enqueue()
    job.wait(30)
    until(lambda: [line.message for line in admin.log(job.id).lines] == ["looking"])

    shared.release(name := f"timeout {mode}")
    with pytest.raises(JobFailed, match="Timed out") as failure:
        getattr(tasks, f"hang_{mode}").using(timeout=0.5).enqueue(name).wait(30)
    assert "await asyncio.sleep(600)" in failure.value.error.traceback
    assert "Also running" not in failure.value.error.traceback
    assert shared.marks(name)[-1] == "cleaned up"


@pytest.mark.parametrize("mode", MODES)
def test_delete_stops_a_returned_coroutine_once_it_has_left_its_shield(shared, mode):
    job = getattr(shared.module, f"hang_{mode}").enqueue(name := f"delete {mode}")
    until(lambda: shared.marks(name))
    shared.module.app.admin.delete([job.id])
    shared.release(name)
    until(lambda: job.state == "deleted")
    assert shared.marks(name) == ["", "left the shield", "cleaned up"]


def generate(*_):
    yield


async def wait(*_): ...


class Generating:
    def __call__(self):
        yield


def test_callable_objects_are_judged_by_their_call_method(sqlite_url):
    class Waiting:
        async def __call__(self): ...

    app = Stoker(sqlite_url)
    assert app.task(Waiting(), name="waiting").spec.is_async
    with pytest.raises(ConfigurationError, match="A generator cannot be a task"):
        app.task(Generating(), name="generating")
    with pytest.raises(ConfigurationError, match="retry_on must be a plain function"):
        app.task(wait, retry_on=Waiting())


@pytest.mark.parametrize("kind", ["on_worker_start", "on_worker_stop", "on_enqueue"])
def test_a_generator_is_refused_as_a_hook(sqlite_url, kind):
    with pytest.raises(ConfigurationError, match=f"{kind} hook generate cannot be a generator"):
        getattr(Stoker(sqlite_url), kind)(generate)


@pytest.mark.parametrize(("hidden", "problem"), [(generate, "a generator"), (wait, "not async")])
def test_no_job_gets_past_an_enqueue_hook_that_did_not_run(sqlite_url, hidden, problem):
    app = Stoker(sqlite_url)
    task = app.task(wait)
    app.on_enqueue(lambda call: hidden(call))
    with stoker.testing.isolated(app) as jobs:
        with pytest.raises(ConfigurationError, match=problem):
            task.enqueue()
        assert jobs.enqueued() == []


def test_a_server_does_not_start_without_running_its_start_hook(local):
    tasks = local.define("app.on_worker_start(lambda: (step for step in [1]))")
    code, output = local.run("server", f"{tasks.__name__}:app")
    assert code != 0
    assert "on_worker_start hook <lambda> cannot be a generator" in output


@pytest.mark.skipif(sys.version_info < (3, 14), reason="Annotations are lazy from Python 3.14")
def test_annotations_may_name_what_only_a_type_checker_imports(local):
    tasks = local.define("""
    import functools

    @app.around_run
    def around(job: Missing) -> Missing[None]:
        yield

    @app.around_run
    async def around_async(job: missing.Job) -> Missing:
        yield

    @app.on_enqueue
    def check(call: Missing) -> Missing: ...

    def add(a: Missing, b: date, c: list[Missing] | None = None) -> Missing:
        return a + b.day

    class Adder:
        async def __call__(self, a: Missing, b: date) -> Missing:
            return add(a, b)

    def backoff(attempt: Missing) -> Missing: ...

    shapes = [add, functools.partial(add, c=None), functools.cache(add), Adder(), Adder().__call__]
    adders = [
        app.task(each, name=f"add{n}", backoff=backoff, concurrency=1, limit_key="{a}")
        for n, each in enumerate(shapes)
    ]
    """)
    with stoker.testing.isolated(tasks.app) as jobs:
        added = [task.enqueue(1, tasks.date(2027, 1, 2)) for task in tasks.adders]
        jobs.run()
        assert [job.wait(0) for job in added] == [3] * 5
