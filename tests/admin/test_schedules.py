import pytest

from stoker import Stoker
from stoker.admin import Admin
from stoker.errors import ArgumentError, ConfigurationError, NotFound
from stoker.settings import Settings
from tests.support.scene import Scene


def test_schedule_is_shown_in_words_with_its_next_times(scene):
    kwargs = {"to": "dana", "password": "hunter2"}
    scene.app.recurring(
        "close", scene.send, cron="30 2 * * *", timezone="Asia/Tokyo", kwargs=kwargs
    )
    scene.server()
    (info,) = scene.admin.recurring().items
    assert "02:30" in info.description
    assert [(at.hour, at.minute) for at in info.next_times] == [(17, 30)] * 3
    assert (info.args, info.in_code) == ({"to": "dana", "password": "[hidden]"}, True)
    with pytest.raises(ArgumentError, match="declared in code"):
        scene.admin.remove_recurring("close")
    with pytest.raises(ConfigurationError, match="declared in code"):
        scene.admin.add_recurring("close", scene.send, every=5)
    with pytest.raises(ConfigurationError, match="declared in code"):
        scene.admin.add_recurring("CLOSE", scene.send, every=5)


def test_adding_a_name_in_another_letter_case_replaces_the_schedule(scene):
    first = scene.admin.add_recurring("n1", scene.send, every=60)
    assert scene.admin.add_recurring("N1", scene.send, every=120).id == first.id
    assert [(each.name, each.every) for each in scene.admin.recurring().items] == [("n1", 120)]


def test_schedule_can_be_added_triggered_paused_resumed_and_removed(scene):
    admin = scene.admin
    added = admin.add_recurring("Monthly", scene.report, every="5m", kwargs={"customer_id": 7})
    assert (added.description, added.queue) == ("Every 5 minutes", "reports")

    job = admin.job(admin.trigger_recurring(" monthly "))
    assert (job.args, job.schedule.name) == ({"customer_id": 7}, "Monthly")
    assert scene.found("schedule:MONTHLY") == scene.found(f"schedule:{added.id}") == [job.id]
    assert [(f.outcome, f.job_id) for f in admin.schedule(added.id).firings] == [
        ("triggered", job.id)
    ]

    assert [admin.pause_recurring(added.id), admin.pause_recurring(added.id)] == [True, False]
    assert admin.schedule(added.id).next_times == []
    assert admin.resume_recurring("Monthly")
    admin.remove_recurring("Monthly")
    actions = [entry.action for entry in admin.audit().items]
    assert actions == ["remove", "resume", "pause", "trigger", "add"]
    with pytest.raises(NotFound, match="no schedule Monthly"):
        admin.schedule("Monthly")


def test_schedule_added_by_task_name_belongs_to_the_app_that_has_the_task(database_url):
    shop = Scene(Stoker(database_url, name="shop"))
    shop.server()
    outsider = Admin(shop.database, Settings.load(database_url=database_url))
    added = outsider.add_recurring("daily", "report", cron="@daily", kwargs={"customer_id": 1})
    assert (added.app, added.task) == ("shop", "shop.report")
    with pytest.raises(ArgumentError, match="customer_id: A value is required"):
        outsider.add_recurring("daily", "report", cron="@daily")
    shop.app.close()


def test_schedules_page_by_name_and_can_be_filtered(scene):
    for name in ("c", "a", "b 100%"):
        scene.admin.add_recurring(name, scene.send, every=60)
    first = scene.admin.recurring(limit=2)
    rest = scene.admin.recurring(cursor=first.next)
    assert [each.name for each in first.items + rest.items] == ["a", "b 100%", "c"]
    assert rest.next is None
    assert [each.name for each in scene.admin.recurring(" B 100% ").items] == ["b 100%"]


def test_abridged_arguments_hold_no_copy_of_a_secret(scene):
    iban = "DE02" + "1203" * 60
    kwargs = {"note": f"pay {iban}", "iban": iban, "blob": "x" * 2000}
    admin = Admin(scene.database, scene.app.settings.changed(secret_names=["iban"]))
    admin.add_recurring("pay", scene.send, every=3600, kwargs=kwargs)
    (listed,) = admin.recurring().items
    assert listed.args["note"] == "pay [hidden]"
    assert len(listed.args["blob"]) < 1000


def test_schedule_left_by_a_renamed_app_is_told_apart_and_can_be_removed(scene, database_url):
    shop = Scene(Stoker(database_url, name="shop"))
    for each in (scene, shop):
        each.app.recurring("beat", each.send, every=60)
    scene.end(scene.server())
    shop.server()
    with pytest.raises(ArgumentError, match="Several schedules are named beat"):
        scene.admin.pause_recurring("beat")
    with pytest.raises(ArgumentError, match="a server of the app shop"):
        shop.admin.remove_recurring("beat")
    scene.admin.remove_recurring(scene.admin.recurring().items[0].id)
    assert scene.admin.schedule("beat").app == "shop"
    shop.app.close()


def test_an_edit_changes_only_what_is_given_and_is_audited_without_values(scene):
    admin, kwargs = scene.admin, {"to": "dana", "password": "hunter22", "note": "is hunter22"}
    added = admin.add_recurring("n", scene.send, every=600, retries=2, queue="mail", kwargs=kwargs)
    assert admin.edit_recurring("N", priority=5).next_times == added.next_times
    scene.server()
    admin.pause_recurring("n")

    edited = admin.edit_recurring(
        "n", cron="30 2 * * *", timezone="Asia/Tokyo", queue=None, kwargs={"password": "changed99"}
    )
    assert (edited.every, edited.queue, edited.retries, edited.priority) == (None, "default", 2, 5)
    assert (edited.paused, edited.next_times) == (True, [])
    assert edited.args == {"to": "dana", "password": "[hidden]", "note": "is [hidden]"}
    changes = "cron, timezone, every, queue, argument password"
    assert admin.audit().items[0].target == f"schedule n: {changes}"

    admin.resume_recurring("n")
    assert [f"{at:%H:%M%z}" for at in admin.schedule("n").next_times_in_zone] == ["02:30+0900"] * 3


def test_an_edit_to_another_task_checks_the_arguments_that_stay(scene):
    scene.server()
    scene.admin.add_recurring("n", scene.send, every=60, kwargs={"customer_id": "x", "to": "dana"})
    with pytest.raises(ArgumentError, match="to: The task no longer has"):
        scene.admin.edit_recurring("n", task="report")
    with pytest.raises(ArgumentError, match="customer_id: It must be a whole number"):
        scene.admin.edit_recurring("n", task="report", kwargs={"to": ""}, from_text=True)
    kwargs = {"to": "", "customer_id": "7"}
    edited = scene.admin.edit_recurring("n", task="report", kwargs=kwargs, from_text=True)
    assert (edited.task, edited.args) == ("shop.report", {"customer_id": 7})


def test_replacing_is_audited_can_be_refused_and_never_stores_hidden(scene):
    admin = scene.admin
    added = admin.add_recurring("n", scene.send, every=60, kwargs={"password": "hunter22"})
    with pytest.raises(ConfigurationError, match="named n already"):
        admin.add_recurring("N", scene.send, every=5, replace=False)
    with pytest.raises(ArgumentError, match="would replace a secret"):
        admin.add_recurring("n", scene.send, every=5, kwargs=added.args)
    admin.add_recurring("n", scene.send, every=5)
    assert [entry.action for entry in admin.audit().items] == ["replace", "add"]


def test_every_order_holds_across_pages(scene):
    for name, task, every in (
        ("a", "send", 900),
        ("b", "report", 60),
        ("c", "send", 300),
        ("d", "send", 5),
    ):
        scene.admin.add_recurring(
            name, getattr(scene, task), every=every, kwargs={"customer_id": 1}
        )
    scene.admin.pause_recurring("d")
    for sort, names in {"-name": "dcba", "task": "acdb", " Next": "bcad", "-next": "acbd"}.items():
        first = scene.admin.recurring(sort=sort, limit=1)
        rest = scene.admin.recurring(sort=sort, cursor=first.next)
        assert "".join(each.name for each in first.items + rest.items) == names
