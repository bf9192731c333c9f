"""What a developer on Windows needs, in a Python that has lost the names that only POSIX has."""

import subprocess
import sys
from pathlib import Path

WITHOUT_POSIX = """
# These choose their code by the platform's name, which cannot be changed under them.
import asyncio, multiprocessing.context, psutil, subprocess, uuid
import os, select, selectors, signal, socket, sys, time

def remove(module, names):
    for name in names.split():
        vars(module).pop(name, None)

remove(os, '''fork forkpty register_at_fork killpg setsid getpgid getuid geteuid getgid fchdir
    fchmod fchown chown pread pwrite uname nice wait3 wait4 waitid mkfifo sched_getaffinity
    set_blocking getloadavg O_NOFOLLOW O_CLOEXEC O_PATH WNOHANG''')
remove(signal, '''SIGKILL SIGSTOP SIGCONT SIGUSR1 SIGUSR2 SIGALRM SIGHUP SIGCHLD SIGQUIT SIGPIPE
    alarm getitimer setitimer ITIMER_REAL pthread_kill pthread_sigmask siginterrupt''')
remove(select, "poll POLLIN POLLOUT")
remove(selectors, "PollSelector")
remove(time, "tzset")
os.process_cpu_count = os.cpu_count
sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "pwd", "grp", "inotify_simple"]))
"""

PROGRAM = """
from fastapi.testclient import TestClient
import stoker
from stoker import Stoker, current_job
from stoker.dashboard import User, create_dashboard

app = Stoker(sys.argv[1])

@app.task(timeout=5)
def double(number: int) -> int:
    os.chdir("..")
    current_job().progress(1, 2)
    return 2 * number

@app.task
async def total() -> int:
    return sum(current_job().parent_results)

@app.task(threaded=True, retries=0)
def fails() -> None:
    raise ValueError("no")

app.recurring("daily", fails, cron="0 9 * * *", timezone="Europe/Paris")

def enqueue():
    with app.batch("numbers") as batch:
        parents = double.using(batch=batch).enqueue_many([{"number": 1}, {"number": 2}])
    fails.using(unique="once").enqueue()
    return asyncio.run(total.using(after=parents).enqueue_async())

print(enqueue().state, app.admin.counts()["enqueued"])
directory = os.getcwd()
with stoker.testing.isolated(app) as jobs:
    job = enqueue()
    print(len(jobs.run()), job.wait(), os.getcwd() == directory)
    with TestClient(create_dashboard(app, authorize=lambda _: User("dana", "viewer"))) as client:
        print("ValueError" in client.get("/jobs/failed").text)
"""


def test_an_app_can_be_imported_and_tested_and_can_enqueue(database_url, tmp_path):
    Path(tmp_path, "shop.py").write_text(WITHOUT_POSIX + PROGRAM)
    command = [sys.executable, "shop.py", database_url]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["awaiting 3", "4 6 True", "True"], done.stderr
