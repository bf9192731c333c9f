from tests.support.machine import until
from tests.support.project import QUICK_RECOVERY


def test_the_rescue_frees_the_slot_of_a_killed_server(project):
    source = "@app.task(concurrency=1)\ndef alone(n: int):\n mark('ran', n); hold('gate')"
    tasks = project.define(source, **QUICK_RECOVERY)
    killed = project.server()
    jobs = [tasks.alone.enqueue(1), tasks.alone.enqueue(2)]
    until(lambda: project.marks("ran"))
    project.server()
    killed.kill()
    until(lambda: len(project.marks("ran")) == 2)
    project.release("gate")
    for job in jobs:
        job.wait(30)
    assert project.marks("ran") == ["1", "1", "2"]
