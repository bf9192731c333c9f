"""A migration that raises `oldest_admitted` shuts out servers that are already running."""

from sqlalchemy import text, update

from stoker.storage.migrations import HEAD
from stoker.storage.schema.queue import meta
from tests.support.machine import until

TASKS = """
@app.task
def held(name: str):
    mark("started", name)
    hold(name)
    return name
"""


def test_a_server_that_is_shut_out_finishes_its_jobs_claims_no_more_and_says_why(project):
    tasks = project.define(TASKS, heartbeat_interval=0.2)
    admin, server = tasks.app.admin, project.server()
    running = tasks.held.enqueue("running")
    until(lambda: project.marks("started"))

    with tasks.app.database.write() as tx:
        tx.execute(update(meta).values(oldest_admitted=HEAD + 1))
    waiting = tasks.held.enqueue("waiting")
    delayed = tasks.held.using(delay=3600).enqueue("delayed")
    server.wait_for("no longer admits this one")
    project.release("running")
    assert running.wait(30) == "running"
    # The next heartbeat marks the server as quiet.
    until(lambda: admin.job(waiting.id).diagnosis.code == "unserved_queue")

    # Neither an operator's Resume nor new work gets it going again.
    [listed] = admin.servers()
    admin.resume_server(listed.id)
    admin.requeue([delayed.id])
    until(lambda: admin.job(delayed.id).diagnosis.code == "unserved_queue")
    assert server.stop() == 0
    assert project.marks("started") == ["running"]
    assert [admin.job(job.id).run for job in (waiting, delayed)] == [0, 0]
    assert "An operator has told" not in server.output


def test_a_server_that_is_shut_out_stores_its_results_after_a_lost_connection(remote):
    tasks = remote.define(TASKS, heartbeat_interval=0.2)
    server = remote.server()
    running = tasks.held.enqueue("running")
    until(lambda: remote.marks("started"))
    with tasks.app.database.write() as tx:
        tx.execute(update(meta).values(oldest_admitted=HEAD + 1))
    server.wait_for("no longer admits this one")

    others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    with tasks.app.database.write() as tx:
        tx.execute(text(f"SELECT pg_terminate_backend(pid) FROM {others}"))
    server.wait_for("will keep trying")
    remote.release("running")
    assert running.wait(30) == "running"
    assert server.stop() == 0
