"""A live server reports its workers, and follows a resize."""

from stoker.storage.queue import servers
from tests.support.machine import until

TASKS = """
@app.task
def held(key: str):
    mark(key, os.getpid())
    hold(key)

@app.task
async def waiting():
    while not (HERE / "waiting.open").exists():
        await asyncio.sleep(0.2)
"""


def test_a_pool_grows_and_shrinks_without_interrupting_a_job(project):
    tasks = project.define(TASKS, workers=1, heartbeat_interval=0.2, async_jobs=200)
    admin, server = tasks.app.admin, project.server()
    [listed] = admin.servers()

    def pool():
        return admin.server(listed.id).pool

    jobs = {key: tasks.held.enqueue(key) for key in "abcde"}
    admin.resize_server(listed.id, workers=3)
    until(lambda: all(map(project.marks, "abc")))
    until(lambda: [w.status for w in pool() if w.running and w.cpu is not None] == ["busy"] * 3)
    assert {w.pid: w.jobs[0].id for w in pool() if w.running} == {
        int(project.marks(key)[0]): jobs[key].id for key in "abc"
    }
    assert all(worker.memory > 2**20 for worker in pool() if worker.running)

    admin.resize_server(listed.id, workers=1)
    server.wait_for("resized this server to 1 worker.")
    # More plain jobs than the new size are running, which must not hold up async ones.
    on_loop = tasks.waiting.enqueue_many([{}] * 120)
    until(lambda: [(w.running, len(w.jobs)) for w in pool() if w.mode == "async"] == [(120, 100)])
    project.release("waiting")
    for key in "ab":
        project.release(key)
        jobs[key].wait(30)
    on_loop[-1].wait(30)
    assert [jobs[key].state for key in "cde"] == ["processing", "enqueued", "enqueued"]
    project.release("c")
    until(lambda: project.marks("d"))
    first = {int(project.marks(key)[0]) for key in "abc"}
    until(lambda: len(first & {worker.pid for worker in pool()}) == 1)
    assert jobs["e"].state == "enqueued"
    assert [len(admin.job(jobs[key].id).runs) for key in "abc"] == [1, 1, 1]

    # The size lasts as long as the process, even under a new row.
    admin.resize_server(listed.id, workers=2)
    server.wait_for("resized this server to 2 workers")
    with tasks.app.database.write() as tx:
        servers.deregister(tx, listed.id)
    until(lambda: [(s.workers, s.configured_workers) for s in admin.servers(gone=0)] == [(2, 1)])
