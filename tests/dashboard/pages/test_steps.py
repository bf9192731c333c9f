from pathlib import Path

import pytest

from stoker.admin.views.jobs import Code
from tests.dashboard.pages.orders import NAME, Orders
from tests.dashboard.pages.support import PREFIX


@pytest.fixture
def orders(scene):
    return Orders(scene.app)


def names(page):
    return [row.all("b")[0].text for row in page.one(id="steps").all("li")]


def current(page):
    return page.one(**{"aria-current": "step"}).text


def test_steps_are_in_order_as_text_and_the_failed_one_is_marked(orders, operator, viewer):
    job = orders.place("fail")
    page = operator.open(f"/jobs/{job.id}")
    assert names(page) == ["reserve", NAME, "book"]
    assert current(page).startswith("book Failed") and "ZeroDivisionError" in current(page)
    assert "shelf 49" in page.one(id="step-1").one("details").text
    assert "[hidden]" in page.one(id="step-2").text
    assert "sk-live" not in page.source and not page.all("x-evil")

    for path in (f"/jobs/{job.id}", f"/jobs/{orders.place('signal').id}"):
        assert not viewer.open(path).content.all("button")
    assert viewer.client.post(f"{PREFIX}{path}/signal", data={"value": ""}).status_code == 403


def test_every_step_and_a_large_value_can_be_reached(orders, operator):
    page = operator.open(f"/jobs/{orders.place('many').id}")
    assert names(page)[-1] == "row 229" and "reserve" not in names(page)
    first = page = operator.follow(page.named("a", "Show all 233").attributes["href"])
    seen = names(page)
    while links := page.all("a", rel="next"):
        page = operator.follow(links[0].attributes["href"])
        seen += names(page)
    assert seen == ["reserve", NAME, "large", *(f"row {n}" for n in range(230))]
    assert "No such step" in operator.open("/jobs/1/steps", name="nope").content.text
    assert "the end" not in first.source
    assert "the end" in operator.follow(first.one(id="step-3").one("a").attributes["href"]).source


def test_a_refused_signal_keeps_what_was_typed_and_text_is_sent_as_text(orders, operator):
    job = orders.place("signal")
    dialog = operator.press(operator.open(f"/jobs/{job.id}"), "Send signal")
    name = dialog.one(id="signal-name").attributes["value"]
    assert name == f"approval {NAME}"
    refused = operator.press(dialog, "Send", typed={"name": name, "value": '{"by": '})
    assert "JSON" in refused.content.one(role="alert").text
    assert refused.one("textarea").text == '{"by":'

    operator.press(refused, "Send", typed={"name": "coupon", "value": '{"password": "hunter2"}'})
    page = operator.open(f"/jobs/{job.id}")
    assert "coupon" in page.one(id="early-signals").text and "hunter2" not in page.source
    operator.press(refused, "Send", typed={"name": name, "value": "go ahead"})
    orders.run()
    assert job.wait() == "go ahead"


def test_every_diagnosis_has_a_badge():
    source = (Path(__file__).parents[3] / "templates/parts/jobs.html").read_text()
    assert [code for code in Code if f'"{code}": (' not in source] == []


def test_a_sleeper_is_woken(scene, orders, operator):
    job = orders.place("sleep")
    assert "Sleeping" in operator.open("/jobs/scheduled").row(job).text
    page = operator.open(f"/jobs/{job.id}")
    assert current(page).startswith("cool-off Sleep Sleeping") and "Wakes in" in current(page)
    assert "1 job woken" in operator.press(page, "Wake").content.text
    orders.run()
    assert scene.state(job) == "succeeded"
    assert "Woken by dana" in operator.open(f"/jobs/{job.id}").one(id="step-3").text


def test_requeue_says_first_what_it_discards(orders, operator):
    job = orders.place("nothing")
    page = operator.open(f"/jobs/{job.id}")
    assert "afresh" in operator.press(page, "Requeue").one("dialog", open=None).text
    asked = operator.press(page.one(id="step-2"), "Requeue from here")
    assert "discards" in asked.content.text and NAME in asked.content.text
    operator.press(asked, "Requeue")
    assert names(operator.open(f"/jobs/{job.id}")) == ["reserve"]
    orders.run()
    assert len(orders.charges) == 2


@pytest.mark.parametrize(("ticked", "deleted"), [({}, 1), ({"children": "1"}, 4)])
def test_delete_offers_to_delete_the_children(scene, orders, operator, ticked, deleted):
    job = orders.place("fan_out")
    parent = operator.open(f"/jobs/{job.id + 1}").one(id="facts").named("a", "#1 shop.fulfil")
    page = operator.follow(parent.attributes["href"])
    assert "3 scheduled" in current(page)
    asked = operator.press(page, "Delete")
    assert asked.one("input", name="children")
    done = operator.press(asked, "Delete", typed=ticked)
    assert scene.admin.counts()["deleted"] == deleted
    operator.press(done, "Undo")
    assert scene.admin.counts()["deleted"] == 0
