"""Tasks that hang in every way that we know of, and how a test follows them."""

import fcntl
import itertools

from tests.support.machine import until

#: Each run holds a file lock, which its threads and children share, for as long as any of it lives.
#: Only the first run under a key hangs.
TASKS = """
import ctypes, fcntl, socket
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress

def take(lock):
    # A process that has just been killed takes a moment to let go.
    for _ in range(15):
        with suppress(BlockingIOError):
            return not fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.02)

@contextmanager
def running(key):
    with (HERE / f"{key}.lock").open("w") as lock:
        first = not (HERE / f"{key}.marks").exists()
        if not take(lock):
            mark(key, "overlap")
        try:
            mark(f"{key}.pid", os.getpid())
            mark(key, "start")
            yield first and lock
        finally:
            mark(key, "finally")

def blocked_socket(lock):
    ours, theirs = socket.socketpair()
    ours.recv(1)

def sleep(lock):
    time.sleep(600)

def busy_loop(lock):
    while True: pass

def held_gil(lock):
    libc, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(128)
    libc.pthread_mutex_init(mutex, None)
    libc.pthread_mutex_lock(mutex)
    libc.pthread_mutex_lock(mutex)  # again

def shell_child(lock):
    subprocess.run("sleep 600; true", shell=True, pass_fds=[lock.fileno()])

def detached_child(lock):
    child = subprocess.Popen(["sleep", "600"], pass_fds=[lock.fileno()], start_new_session=True)
    os.waitpid(child.pid, 0)

def swallowing(lock):
    while True:
        with suppress(BaseException):
            time.sleep(601)

def short_sleeps(lock):
    while True: time.sleep(0.05)

def held_until_released(lock):
    hold(Path(lock.name).stem)

def hang(how, key):
    with running(key) as lock:
        if lock:
            globals()[how](lock)
    return "finished"

async def awaiting(lock):
    await asyncio.sleep(600)

async def blocking_the_loop(lock):
    time.sleep(602)

async def holding_the_gil(lock):
    held_gil(lock)

async def swallowing_cancellation(lock):
    while True:
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(603)

async def awaiting_a_child(lock):
    shell = await asyncio.create_subprocess_shell("sleep 600; true", pass_fds=[lock.fileno()])
    await shell.wait()

async def hang_on_the_loop(how, key):
    with running(key) as lock:
        if lock:
            await globals()[how](lock)
    return "finished"

@app.task(retries=0)
def plain(how: str, key: str):
    return hang(how, key)

@app.task(retries=0)
async def on_loop(how: str, key: str):
    place, _, way = how.rpartition(":")
    if place == "thread":
        return await asyncio.to_thread(hang, way, key)
    if place == "pool":
        pool = ProcessPoolExecutor(1)
        return await asyncio.get_running_loop().run_in_executor(pool, hang, way, key)
    if place == "subtask":
        return (await asyncio.gather(hang_on_the_loop(way, key), asyncio.sleep(0.5)))[0]
    return await hang_on_the_loop(way, key)

@app.task(retries=0)
async def neighbour(key: str):
    mark(key, os.getpid())
    while not (HERE / f"{key}.open").exists():
        await asyncio.sleep(0.02)

@app.task
def process_id():
    return os.getpid()
"""

#: The line on which each way of hanging stands.
PLAIN = {
    "blocked_socket": "ours.recv(1)",
    "sleep": "time.sleep(600)",
    "busy_loop": "while True: pass",
    "held_gil": "libc.pthread_mutex_lock(mutex)  # again",
    "shell_child": 'subprocess.run("sleep 600; true"',
    "detached_child": "os.waitpid(child.pid, 0)",
    "swallowing": "time.sleep(601)",
}
ASYNC = {
    "awaiting": "await asyncio.sleep(600)",
    "blocking_the_loop": "time.sleep(602)",
    "holding_the_gil": PLAIN["held_gil"],
    "swallowing_cancellation": "await asyncio.sleep(603)",
    "awaiting_a_child": "await shell.wait()",
    "thread:sleep": PLAIN["sleep"],
    "thread:shell_child": PLAIN["shell_child"],
    "thread:short_sleeps": "while True: time.sleep(0.05)",
    "subtask:swallowing_cancellation": "await asyncio.gather(",
}
#: These are killed, so their `finally` blocks may never run.
UNINTERRUPTIBLE = {
    "held_gil",
    "swallowing",
    "holding_the_gil",
    "swallowing_cancellation",
    "thread:sleep",
    "subtask:swallowing_cancellation",
}

_keys = itertools.count(1)


def new_key():
    return f"key-{next(_keys)}"


def story(project, job):
    """How each of the job's runs ended."""
    return [run.outcome for run in project.module.app.admin.job(job.id).runs]


def reaches(job, state):
    until(lambda: job.state == state, what=f"job {job.id} to be {state}")
    return job.app.admin.job(job.id)


class Hanging:
    def __init__(self, project, how, task=None, **options):
        self.project, self.how, self.key = project, how, new_key()
        task = task or (project.module.plain if how in PLAIN else project.module.on_loop)
        self.job = task.using(**options).enqueue(how, self.key)

    @property
    def marks(self):
        return self.project.marks(self.key)

    @property
    def pid(self):
        return int(self.project.marks(f"{self.key}.pid")[-1])

    def started(self):
        until(lambda: self.marks, what=f"{self.how} to start")
        return self

    def is_gone(self):
        with (self.project.directory / f"{self.key}.lock").open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    def assert_stopped(self):
        until(self.is_gone, what=f"the last of {self.how} to end")
        assert self.how in UNINTERRUPTIBLE or self.marks[:2] == ["start", "finally"], self.how
        assert "overlap" not in self.marks, self.how


class Neighbour:
    """An async job that runs until it is released."""

    def __init__(self, project):
        self.project, self.key = project, new_key()
        self.job = project.module.neighbour.enqueue(self.key)
        self.pid = int(until(lambda: project.marks(self.key))[0])

    def finish(self):
        """Give how its runs ended."""
        self.project.release(self.key)
        self.job.wait(30)
        return story(self.project, self.job)
