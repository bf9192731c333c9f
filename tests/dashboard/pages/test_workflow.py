from sqlalchemy import delete

from stoker import current_job
from stoker.storage.schema.queue import jobs
from stoker.testing import Sandbox

MARKUP = "<img src=x onerror=alert(1)>"


def test_the_picture_marks_this_job_and_its_links_lead_to_what_they_name(scene, viewer):
    parent, removed = scene.fail(scene.task(MARKUP).enqueue()), scene.send.enqueue()
    job = scene.send.using(after=[parent, removed], when="failed").enqueue()
    children = scene.send.using(after=job).enqueue_many([{}] * 9)
    with scene.writing() as tx:
        tx.execute(delete(jobs).where(jobs.c.id == removed.id))
    picture = viewer.open(f"/jobs/{job.id}").one(id="workflow")
    assert picture.one(**{"aria-current": "page"}).attributes["id"] == f"node-job-{job.id}"
    assert picture.one(id=f"node-job-{parent.id}").text == f"#1 {MARKUP} Failed: ValueError"
    assert picture.one("div", id=f"node-job-{removed.id}").text == "#2 No longer kept"
    assert picture.named("text", "if failed") and not picture.all("img")
    listed = viewer.follow(picture.named("a", "8 awaiting").attributes["href"])
    assert sorted(listed.job_ids) == [child.id for child in children]
    assert not viewer.open(f"/jobs/{scene.send.enqueue().id}").all(id="workflow")


def test_a_fan_out_names_its_job_and_can_be_left_out_of_the_list(app, scene, viewer):
    @app.task(name="split")
    def split() -> None:
        current_job().fan_out("parts", scene.send, [{}])

    job = split.enqueue()
    Sandbox(app).run()
    with app.batch("plain") as batch:
        scene.send.using(batch=batch).enqueue()
    assert f"Fan-out of #{job.id} split" in viewer.open("/batches/1").content.text
    for tab, rows in (("All", [2, 1]), ("Plain batches", [2]), ("Fan-outs", [1])):
        page = viewer.follow(viewer.open("/batches").content.named("a", tab).attributes["href"])
        assert page.content.one("a", **{"aria-current": "true"}).text == tab
        found = [row.attributes["id"] for row in page.content.one("tbody").all("tr")]
        assert found == [f"batch-{each}" for each in rows]
