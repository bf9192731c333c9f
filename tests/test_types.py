"""What a type checker says about an app's code."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

#: Each line is checked with the good word, and then with the bad one.
CALLS = """
task.using(after=1, when={"succeeded"|"sucess"})
task.using(after=1, when={State.FAILED|"failure"})
task.using(unique="key", unique_until={"finished"|"done"})
app.task_named("other").using(after=1, when={"finished"|"always"})
app.task(on_exhausted={"delete"|"drop"})
app.recurring("a", task, every=60, overlap={"allow"|"alow"})
app.recurring("a", task, every=60, missed={"all"|"every"})
app.recurring("a", task, cron="0 9 1 * MON", days={"both"|"and"})
Cron("0 9 1 * MON", days={"either"|"or"})
Stoker(log_format={"json"|"jason"})
app.configure(log_level={"warning"|"warn"})
Stoker(log_level={"INFO"|"VERBOSE"})
app.admin.add_recurring("a", task, every=60, missed={"skip"|"none"})
app.admin.run_task("a", after=[1], when={"failed"|"fail"})
app.admin.jobs({"retries"|"retry"})
app.admin.jobs(order={"desc"|"down"})
app.admin.requeue([1], {State.FAILED|"faild"})
app.admin.propose({"delete"|"remove"})
Actor("dana", {"python"|"script"})
app.admin.chart({"week"|"month"})
"""
APP = """
from stoker import Actor, Cron, State, Stoker
app = Stoker()
@app.task
def task() -> None: ...
"""


@pytest.mark.slow
def test_a_misspelt_word_is_an_error_and_the_right_one_is_not(tmp_path):
    good, bad = (re.sub(r"{(.*)\|(.*)}", word, CALLS) for word in (r"\1", r"\2"))
    program = tmp_path / "program.py"
    program.write_text(APP + good + bad)
    # In the project's folder, mypy has the source and the cache that `make lint` left.
    command = [sys.executable, "-m", "mypy", "--strict", program]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    lines = program.read_text().splitlines()
    refused = [lines[int(n) - 1] for n in re.findall(r"program.py:(\d+): error", done.stdout)]
    assert refused == bad.strip().splitlines(), done.stdout + done.stderr
