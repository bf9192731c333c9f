"""The processes that a job starts end as they would outside a worker, which ignores SIGTERM."""

import signal

import pytest

SETTINGS = {"workers": 1}
TASKS = """
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

def exit_code_when_terminated_at_once(method):
    child = multiprocessing.get_context(method).Process(target=time.sleep, args=[600])
    child.start()
    child.terminate()
    child.join(10)
    code = child.exitcode
    child.kill()
    return code

def sigterm_is_blocked():
    return signal.SIGTERM in signal.pthread_sigmask(signal.SIG_BLOCK, [])

def true_in_a_fork(check):
    if not (child := os.fork()):
        os._exit(check())
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1

@app.task(retries=0)
def terminate_children(method: str, in_thread: bool):
    with ThreadPoolExecutor(1) as pool:
        each = pool.map if in_thread else map
        return list(each(exit_code_when_terminated_at_once, [method] * 5))

@app.task(retries=0)
def fork_with_mask(blocked: bool):
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM] if blocked else [])
    try:
        return [true_in_a_fork(sigterm_is_blocked), sigterm_is_blocked()]
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)

@app.task(retries=0)
def leave_a_handler():
    signal.signal(signal.SIGTERM, print)

@app.task(retries=0)
def fork_twice():
    def child():
        signal.signal(signal.SIGTERM, print)
        return true_in_a_fork(lambda: signal.getsignal(signal.SIGTERM) is print)
    return true_in_a_fork(child)

@app.task(retries=0)
def exit_code_of_a_fork(ending: str | int | None):
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if ending == "raise":
        raise ValueError("in the child")
    if ending != "return":
        sys.exit(ending)
"""


@pytest.mark.parametrize("in_thread", [False, True])
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_that_is_terminated_as_it_starts_ends(tasks, method, in_thread):
    assert tasks.terminate_children.enqueue(method, in_thread).wait(60) == [-signal.SIGTERM] * 5


@pytest.mark.parametrize("blocked", [False, True])
def test_a_fork_leaves_the_signal_mask_as_the_job_had_it(tasks, blocked):
    assert tasks.fork_with_mask.enqueue(blocked).wait(30) == [blocked, blocked]


def test_a_fork_does_not_inherit_the_handler_of_an_earlier_job(tasks):
    tasks.leave_a_handler.enqueue().wait(30)
    assert tasks.terminate_children.enqueue("fork", False).wait(60) == [-signal.SIGTERM] * 5


def test_a_forked_child_passes_its_own_handler_on(tasks):
    assert tasks.fork_twice.enqueue().wait(30) is True


@pytest.mark.parametrize(
    ("outcome", "code"), [(3, 3), (None, 0), ("a message", 1), ("raise", 1), ("return", 0)]
)
def test_a_fork_that_leaves_its_job_has_the_usual_exit_code(tasks, outcome, code):
    assert tasks.exit_code_of_a_fork.enqueue(outcome).wait(30) == code
