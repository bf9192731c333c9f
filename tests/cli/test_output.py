import os
import subprocess
import sys
from pathlib import Path

import pytest

from stoker import Stoker


@pytest.fixture
def run_into(sqlite_url, monkeypatch):
    app = Stoker(sqlite_url)
    app.task(name="echo")(lambda: None).enqueue()
    app.close()
    monkeypatch.setenv("STOKER_DATABASE_URL", sqlite_url)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)

    def run_into(output, words):
        command = [sys.executable, "-m", "stoker", *words.split()]
        done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True, timeout=60)
        return done.returncode, done.stderr

    return run_into


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="It needs Linux's full device.")
@pytest.mark.parametrize("words", ["jobs export", "jobs list", "--help"])
def test_output_that_cannot_be_written_is_one_line_of_error(run_into, words):
    error = "Error: The output could not be written: No space left on device.\n"
    with Path("/dev/full").open("w") as full:
        assert run_into(full, words) == (1, error)


def test_a_closed_pipe_is_quiet(run_into):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        assert run_into(pipe, "jobs export") == (1, "")
