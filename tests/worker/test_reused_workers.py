"""What one job leaves in a worker is not taken for the next one's."""

TASKS = """
import functools, threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

go, done = threading.Event(), threading.Event()
pool = ThreadPoolExecutor(1)
older_pool = functools.cache(lambda: ThreadPool(1))

@app.task
def leave_a_thread(password: str):
    def late():
        go.wait()
        logging.warning("Signed in with %s", password)
        current_job().checkpoint(900)
        done.set()

    threading.Thread(target=late).start()

@app.task(retries=0)
def meet_the_thread():
    go.set()
    assert done.wait(20)
    return current_job().last_checkpoint

@app.task
def ask_the_pool():
    def whose():
        return current_job().id

    return [pool.submit(whose).result(), older_pool().apply(whose)]

@app.task
def talk(reset: bool):
    if reset:
        logging.basicConfig(force=True)
    logging.warning("heard")
"""


def log_of(tasks, job):
    return [line.message for line in tasks.app.admin.log(job.id).lines]


def test_a_thread_stays_with_the_job_that_started_it_and_a_pool_serves_each_in_turn(local):
    tasks = local.define(TASKS, workers=1)
    server = local.start("server", f"{tasks.__name__}:app")
    tasks.leave_a_thread.enqueue("hunter2-x").wait(30)
    later = tasks.meet_the_thread.enqueue()
    assert (later.wait(30), log_of(tasks, later)) == (None, [])
    assert "Signed in with [hidden]" in server.output
    for job in tasks.ask_the_pool.enqueue_many([{}] * 2):
        assert job.wait(30) == [job.id, job.id]


def test_a_job_that_reconfigures_logging_loses_no_log_lines(local):
    tasks = local.define(TASKS, workers=1)
    local.server()
    for reset in (True, False):
        job = tasks.talk.enqueue(reset)
        job.wait(30)
        assert log_of(tasks, job) == ["heard"]
