"""Which job a server takes next."""

TASKS = """
@app.task
def note(label: str):
    mark("order", label)

@app.task
def other(label: str):
    mark("order", label)
"""


def run_all(project, jobs, *options):
    project.server("--workers", "1", *options)
    for job in jobs:
        job.wait(30)
    return project.marks("order")


def test_higher_priority_goes_first_then_the_oldest_across_tasks(project):
    tasks = project.define(TASKS)
    priorities = [(number * 7) % 5 - 2 for number in range(120)]
    jobs = [
        (tasks.note if number % 3 else tasks.other).using(priority=priority).enqueue(str(number))
        for number, priority in enumerate(priorities)
    ]
    expected = sorted(range(120), key=lambda number: -priorities[number])
    assert run_all(project, jobs) == list(map(str, expected))


def test_listed_queues_are_served_in_order_and_others_not_at_all(project):
    tasks = project.define(TASKS)
    unserved = tasks.note.using(queue="c").enqueue("c")
    jobs = [tasks.note.using(queue=queue, priority=ord(queue)).enqueue(queue) for queue in "zazaza"]
    assert run_all(project, jobs, "--queues", " A, z") == list("aaazzz")
    assert tasks.app.admin.job(unserved.id).diagnosis.code == "unserved_queue"


def test_without_a_list_queues_take_turns(project):
    tasks = project.define(TASKS)
    jobs = [tasks.note.using(queue=queue).enqueue(queue) for queue in "a" * 20 + "b" * 3]
    assert run_all(project, jobs)[:6] == list("ababab")
