from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from stoker.serialization import payload
from stoker.storage.queries import job_rows
from tests.dashboard.pages.support import PREFIX


class Line(BaseModel):
    sku: str = Field(description="As in the catalogue")
    price: Annotated[Decimal, Field(gt=0)]
    gift: bool = False


@pytest.fixture
def order(scene):
    @scene.app.task(name="order")
    def order(
        count: Annotated[int, Field(gt=0)],
        api_key: str = "default-key",
        note: str | None = "no note",
        rush: bool | None = True,
        size: Literal["", "s", "l"] = "s",
        lines: list[Line] | None = None,
        headers: dict[str, str] | None = None,
    ): ...

    scene.server()
    return order


def filled(page):
    """What a browser would send for the visible controls, if nothing were touched."""
    form = page.one("form", **{"data-arguments": None})
    sent = {}
    for control in form.all("input"):
        if control.attributes.get("type") not in ("hidden", "checkbox"):
            sent[control.attributes["name"]] = control.attributes.get("value", "")
    for area in form.all("textarea"):
        sent[area.attributes["name"]] = "".join(area.children)[1:].replace("\n", "\r\n")
    for select in form.all("select"):
        options = select.all("option", selected=None) or select.all("option")
        sent[select.attributes["name"]] = options[0].attributes["value"]
    return sent


def submit(operator, page, button, typed):
    return operator.press(page, button, typed=filled(page) | typed)


def marked(page):
    return {
        each.attributes["name"]: page.one(id=each.attributes["aria-describedby"]).text
        for each in page.all(**{"aria-invalid": "true"})
    }


def stored(scene, job_id):
    with scene.database.read() as tx:
        return payload.load(job_rows.whole(tx, [job_id])[0].args)


@pytest.mark.parametrize(
    ("last", "arrives"),
    [({"arg.api_key": "hunter22"}, {"api_key": "hunter22"}), ({"clear.api_key": "1"}, {})],
)
def test_a_typed_secret_never_falls_back_to_its_default(scene, operator, order, last, arrives):
    typed = {"arg.count": "0", "arg.api_key": "hunter22", "delay": "soon"}
    page = submit(operator, operator.open("/tasks/order"), "Run", typed)
    assert marked(page).keys() == typed.keys() and "hunter22" not in page.source
    assert marked(page)["arg.count"] == "It must be more than 0."

    page = submit(operator, page, "Run", {"arg.count": "1", "delay": ""})
    assert list(marked(page)) == ["arg.api_key"] and not scene.found()
    submit(operator, page, "Run", last)
    assert stored(scene, 1) == {"count": 1} | arrives


def test_the_run_form_shows_a_models_fields_and_offers_none_and_empty_text(scene, operator, order):
    page = operator.open("/tasks/order")
    shape = page.one(id="run").one("details")
    assert "sku text As in the catalogue price a number, like 12.50 (more than 0)" in shape.text
    offered = [each.attributes["value"] for each in page.one(id="run").all("option")]
    assert offered == ["", "true", "false", "null", "", '""', "s", "l"]

    typed = {
        "count": "1",
        "note": " ",
        "rush": "null",
        "size": '""',
        "lines": shape.one("pre").text,
    }
    submit(operator, page, "Run", {f"arg.{name}": text for name, text in typed.items()})
    line = {"sku": "text", "price": "12.50", "gift": False}
    assert stored(scene, 1) == {"count": 1, "note": " ", "rush": None, "size": "", "lines": [line]}


def test_a_task_with_kwargs_takes_any_name(scene, operator, order):
    page = operator.open("/tasks/shop.emails.send")
    page = submit(operator, page, "Run", {"other_arguments": "to=a\r\nto=b"})
    assert list(marked(page)) == ["other_arguments"]
    submit(operator, page, "Run", {"other_arguments": "to=a=b\r\n\r\ncopies=2\r\n"})
    assert stored(scene, 1) == {"to": "a=b", "copies": 2}


@pytest.mark.parametrize("database_url", ["sqlite", "postgres"], indirect=True)
@pytest.mark.parametrize("note", ["\nnull\r\n\0\u202e", ""])
def test_a_correction_changes_only_what_was_touched(scene, operator, order, note):
    headers = {"Authorization": "Bearer abcdef123", "Accept": "text/csv"}
    given = {"api_key": "hunter22", "note": note, "rush": None, "size": "", "headers": headers}
    job = scene.fail(order.enqueue(7, **given))
    watching = operator.open(f"/jobs/{job.id}")
    page = operator.open(f"/jobs/{job.id}/arguments")
    assert "hunter22" not in page.source and "abcdef123" not in page.source

    page = submit(operator, page, "Save and requeue", {"arg.count": "-1"})
    assert list(marked(page)) == ["arg.count"] and scene.state(job) == "failed"
    edited = filled(page)["arg.headers"].replace("csv", "html")
    submit(operator, page, "Save and requeue", {"arg.count": "8", "arg.headers": edited})

    headers["Accept"] = "text/html"
    assert (stored(scene, job.id), scene.state(job)) == ({"count": 8, **given}, "enqueued")
    assert "text/html" in operator.poll(watching).one(id="arguments").text


def test_a_correction_is_refused_once_the_job_has_moved_on(scene, operator, viewer, order):
    job = scene.fail(order.enqueue(7))
    page = operator.open(f"/jobs/{job.id}/arguments")
    assert not viewer.open(f"/jobs/{job.id}/arguments").content.all("button")
    assert submit(viewer, page, "Save and requeue", {"arg.count": "8"}).status == 403

    scene.admin.requeue([job.id])
    scene.fail(job)
    refused = submit(operator, page, "Save and requeue", {"arg.count": "8"})
    assert refused.status == 422 and "Start again" in refused.text
    assert (stored(scene, job.id), scene.state(job)) == ({"count": 7}, "failed")


def test_a_schedule_is_added_once_everything_is_right(scene, operator, order):
    scene.admin.add_recurring("Taken", scene.send, every=60)
    page = submit(operator, operator.open("/recurring/new"), "Add schedule", {})
    assert marked(page).keys() == {"name", "task", "cron"}
    page = submit(operator, page, "Add schedule", {"name": "taken", "task": "order", "every": "5m"})
    assert "Nothing was saved yet" in page.text

    bad = {
        "arg.count": "x",
        "cron": "61 * * * *",
        "every": "",
        "timezone": "Tokio",
        "retries": "-1",
    }
    page = submit(operator, page, "Add schedule", bad)
    assert marked(page).keys() == bad.keys() - {"every"}
    good = {"arg.count": "2", "cron": "30 2 * * *", "timezone": " asia/tokyo", "retries": "1"}
    page = submit(operator, page, "Add schedule", good)
    assert list(marked(page)) == ["name"] and scene.admin.schedule("taken").every == 60

    page = submit(operator, page, "Add schedule", {"name": "nightly"})
    added = scene.admin.schedule("nightly")
    assert (added.args, added.cron, added.retries) == ({"count": 2}, "30 2 * * *", 1)
    assert "02:30:00 Asia/Tokyo" in page.text and "17:30:00 UTC" in page.text
    assert "02:30:00 JST" in operator.open("/recurring", sort="-next").text


def test_editing_a_schedule_keeps_what_was_not_touched(scene, operator, order):
    kwargs = {"count": 1, "api_key": "hunter22"}
    before = scene.admin.add_recurring("n", order, every=5400.5, timeout="90m", kwargs=kwargs)
    page = operator.open(f"/recurring/{before.id}/edit")
    assert "hunter22" not in page.source
    submit(operator, page, "Save", {})
    assert scene.admin.schedule("n") == before

    scene.admin.pause_recurring("n")
    submit(operator, page, "Save", {"arg.count": "2", "queue": "Urgent"})
    after = scene.admin.schedule("n")
    assert (after.paused, after.queue, after.every, after.timeout) == (True, "urgent", 5400.5, 5400)
    assert stored(scene, scene.admin.trigger_recurring("n")) == kwargs | {"count": 2}

    stale = submit(operator, page, "Save", {"priority": "3"})
    assert "changed this schedule" in stale.text and scene.admin.schedule("n").queue == "urgent"


def test_a_schedule_from_code_and_a_viewer_get_no_form(scene, operator, viewer):
    scene.app.recurring("close", scene.send, every=60)
    scene.server()
    assert "Edit" not in operator.open("/recurring").content.text
    refused = operator.open("/recurring/1/edit")
    assert refused.status == 422 and "declared in code" in refused.text
    assert not viewer.open("/recurring/new").content.all("button")
    assert viewer.client.post(f"{PREFIX}/recurring/new", data={"name": "n"}).status_code == 403
