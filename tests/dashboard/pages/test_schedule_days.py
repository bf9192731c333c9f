"""Choosing how a cron expression's two day fields combine."""

from tests.dashboard.pages.test_argument_forms import marked, submit


def test_the_form_shows_both_readings_and_saves_the_chosen_one(scene, operator):
    scene.server()
    page = operator.open("/recurring/new?task=shop.emails.send")
    page = submit(operator, page, "Add schedule", {"name": "patch", "cron": "0 10 * * ? *"})
    assert list(marked(page)) == ["cron"] and "'0 10 * * *', as in EventBridge" in page.text
    page = submit(operator, page, "Add schedule", {"cron": "0 22 1-7 * SAT"})
    assert list(marked(page)) == ["days"] and "12 times in" in page.text
    submit(operator, page, "Add schedule", {"days": "both"})
    added = scene.admin.schedule("patch")
    assert added.days == "both"

    page = operator.open(f"/recurring/{added.id}/edit")
    assert "but only on Saturday" in page.text
    submit(operator, page, "Save", {"cron": "", "every": "1h"})
    assert scene.admin.schedule("patch").days is None


def test_the_preview_describes_a_valid_rule(scene, operator):
    assert "nearest to the 15th" in operator.open("/recurring/preview?cron=0+9+15w+*+*").text
    assert operator.open("/recurring/preview?cron=0+9&timezone=x&days=y").status == 200
