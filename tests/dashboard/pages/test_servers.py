from stoker.storage.queue import servers
from stoker.values.servers import WorkerReport
from tests.admin.test_servers import abandoned
from tests.admin.test_workers import beat, worker


def test_a_servers_page_lists_its_workers_and_resizes_its_pool(scene, operator, viewer):
    job, server = scene.send.enqueue(), scene.server(workers=4, release="2.4.1")
    reports = [
        WorkerReport(41, "busy", "async", 97.2, 300 * 2**20, 120, [(job.id, 7.0)] * 100),
        WorkerReport(42, "starting", "plain", None, None, 0, []),
    ]
    with scene.writing() as tx:
        servers.beat(tx, server.id, 0, 120, workers=reports)
    page = operator.open(f"/servers/{server.id}", sort="-memory")
    busy = page.one(id="worker-41").text
    assert all(each in busy for each in (scene.send.name, "97%", "300 MB", "115 more"))
    assert "2.4.1" in page.one(id="facts").text and "2.4.1" in operator.open("/servers").text

    assert "from 1 to 1,000" in operator.press(page, "Resize", typed={"workers": "0"}).text
    assert "up to 8 workers" in operator.press(page, "Resize", typed={"workers": " 8 "}).text
    seen = viewer.open(f"/servers/{server.id}").content
    assert "Up to 8 resized from 4" in seen.text and not seen.all("button")


def test_pages_show_threads_preload_and_the_queue_that_a_worker_is_kept_for(scene, operator):
    scene.task("call", threaded=True, queue="calls")
    server = scene.server(threads=70, preload=True, queue_workers={"calls": 2})
    beat(scene, server, worker("busy", "threaded", queue="calls"), threads=9)
    listed = operator.open("/servers").one(id=f"server-{server.id}").text
    assert "9 / 70" in listed and "preload" in listed
    assert "threaded only calls" in operator.open(f"/servers/{server.id}").one(id="worker-41").text
    assert "at most 2 workers" in operator.open("/queues/calls").text
    assert "Threaded" in operator.open("/tasks/call").one(id="rules").text


def test_a_lone_dead_server_is_gone_and_can_only_be_declared_dead(scene, operator):
    job, server = abandoned(scene)
    with scene.writing() as tx:
        servers.send_command(tx, server.id, servers.Command.STOP)
    row = operator.open("/servers").one(id="gone").one(id=f"server-{server.id}")
    assert "Gone presumed dead" in row.text and "Stop" not in row.text
    assert "declared dead" in operator.press(row, "Declare dead").text

    timeline = operator.open(f"/jobs/{job.id}").one(id="timeline")
    assert "went silent" in timeline.text and "Ran for" not in timeline.text
    bars = [bar.text.partition(",")[0] for bar in timeline.all("rect")]
    assert bars == ["Waiting", "Lost", "Server silent", "Waiting"]


def test_a_removed_jobs_page_leads_to_its_audit_entries(scene, operator):
    page = operator.open("/jobs/153")
    assert page.status == 404 and "There is no job 153." in page.text
    assert operator.follow(page.named("a", "Search the audit log").attributes["href"]).status == 200
