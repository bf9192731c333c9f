"""A child that is forked while the jobs' SQLite file is in use works, or is refused at once."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's locks.")

SCRIPT = """
import faulthandler, multiprocessing, os, sqlite3, sys, threading
from stoker import Stoker
from stoker.storage.dialects.sqlite import fork_guard, inheritance

faulthandler.dump_traceback_later(50, exit=True)
fork_guard._LONGEST_WAIT = inheritance._LONGEST_WAIT = 0.01
path = sys.argv[1]
app = Stoker(f"sqlite:///{path}")
ping = app.task(name="ping")(lambda: None)
app.database.prepare()

def fork(work, meanwhile=bool, first=bool):
    ours, theirs = multiprocessing.Pipe()
    if not (child := os.fork()):
        theirs.send(first()), theirs.recv()
        try:
            said = work()
        except Exception as error:
            said = "refused" if "was forked" in str(error) else repr(error)
        print(said, end=" ", flush=True)
        os._exit(0)
    ours.recv(), meanwhile(), ours.send(None)
    assert os.waitpid(child, 0)[1] == 0

def enqueue():
    return ping.enqueue() and "stored"

def connect():
    connection = sqlite3.connect(path)
    connection.execute("CREATE TABLE IF NOT EXISTS notes (text)")
    return connection

def report():
    app.close()
    connection = connect()
    [(health,)] = connection.execute("PRAGMA integrity_check")
    print(health, connection.execute("DELETE FROM stoker_jobs").rowcount, flush=True)
    connection.commit(), connection.close()

def idle_connection_that_the_parent_closes():
    fork(enqueue, meanwhile=connect().close, first=enqueue)

def write_that_the_child_rolls_back():
    own = connect()
    own.execute("PRAGMA cache_size = 5")
    own.executemany("INSERT INTO notes VALUES (?)", [["x" * 1000]] * 500)
    fork(enqueue)
    fork(ping.using(session=own).enqueue)
    fork(own.commit)
    fork(lambda: own.close() or "closed")
    own.commit()
    other = connect()
    print(other.execute("SELECT count(*) FROM notes").fetchone()[0], end=" ", flush=True)
    other.close(), own.close()

def read_that_the_child_closes():
    own = connect()
    own.execute("BEGIN").execute("SELECT * FROM notes")
    fork(enqueue)
    fork(lambda: own.close() or enqueue())
    own.close()

def long_write_of_stoker_in_another_thread():
    begun, done = threading.Event(), threading.Event()
    def write():
        with app.database.write():
            begun.set(), done.wait()
    (thread := threading.Thread(target=write)).start()
    begun.wait()
    fork(enqueue)
    done.set(), thread.join()
    fork(enqueue)

for case in sys.argv[2:]:
    globals()[case]()
    report()
"""
#: What the children say, then the file's health and how many jobs it has gained.
CASES = {
    "idle_connection_that_the_parent_closes": "stored ok 2",
    "write_that_the_child_rolls_back": (
        "refused refused OperationalError('disk I/O error') closed 500 ok 0"
    ),
    "read_that_the_child_closes": "refused stored ok 1",
    "long_write_of_stoker_in_another_thread": "refused stored ok 1",
}


def test_a_fork_neither_loses_a_job_nor_damages_the_file(tmp_path):
    command = [sys.executable, "-c", SCRIPT, tmp_path / "jobs.db", *CASES]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout.splitlines() == list(CASES.values()), done.stderr
