import json

import pytest
from sqlalchemy import make_url

from tests.dashboard.pages.sample_data import populate
from tests.dashboard.pages.support import PAGES, PREFIX
from tests.dashboard.support import on_both_databases

MARKUP = """<x-evil a="1" onload='go()'>{{7*7}}&amp;</x-evil>"""


def test_every_empty_list_says_what_would_appear(operator):
    for path in PAGES[1:]:
        empty = operator.open(path).content.all(**{"class": "empty"})
        assert empty and all(each.one("p").text for each in empty), path


def test_every_link_asset_and_form_stays_under_the_prefix(scene, operator):
    jobs = populate(scene)
    pages = operator.crawl()

    assert {f"{PREFIX}/jobs/{job.id}" for job in vars(jobs).values()} <= pages.keys()
    addresses = {
        value
        for page in pages.values()
        for element in page.all()
        for name, value in element.attributes.items()
        if name in ("href", "src", "action", "formaction", "hx-get", "data-url")
    }
    assert not [each for each in addresses if not each.startswith((f"{PREFIX}/", "#"))]
    assets = [each for each in addresses if "/static/" in each]
    assert {operator.client.get(asset).status_code for asset in assets} == {200}


def test_a_poll_gets_the_live_parts_and_reading_changes_nothing(scene, operator):
    populate(scene)
    before = scene.admin.counts(), scene.admin.audit().items
    for path in PAGES:
        poll = operator.poll(operator.open(path))
        assert poll.content.one("h1").text and not poll.all("script"), path
    assert (scene.admin.counts(), scene.admin.audit().items) == before


@on_both_databases
def test_markup_is_shown_as_text_everywhere(scene, operator):
    jobs = populate(scene, name=f"../{MARKUP}?#%2f", text=MARKUP, **{MARKUP: [MARKUP]})
    pages = operator.crawl()
    pages["search"] = operator.open("/jobs/all", q=f'"{MARKUP}')
    pages["suggestions"] = operator.open("/suggestions", q="task:")
    pages["proposal"] = operator.press(operator.open("/jobs/failed"), "Delete group")
    pages["answer"] = operator.press(operator.open("/recurring"), "Pause")

    for href, page in pages.items():
        assert not page.all("x-evil"), href
        assert not [each for each in page.all() if "onload" in each.attributes], href
    failed = pages[f"{PREFIX}/jobs/{jobs.failed.id}"]
    for part in ("error", "arguments", "facts"):
        assert MARKUP in failed.one(id=part).text
    assert MARKUP in failed.one(**{"aria-label": "Log"}).text
    assert (
        json.dumps(MARKUP)
        in pages[f"{PREFIX}/jobs/{jobs.succeeded.id}"].named("h2", "Result").within("section").text
    )
    assert MARKUP in pages["answer"].content.text


@on_both_databases
def test_no_page_search_or_export_reveals_a_secret(scene, operator):
    secrets = {"login": {"password": "hunter2-pw"}, "keys": [{"api_key": "sk-live-991"}]}
    jobs = populate(scene, text="refused hunter2-pw", **secrets)
    scene.send.enqueue(padding="x" * 50_000, **secrets)
    sources = [page.source for page in operator.crawl().values()]
    routes = ["jobs", "jobs/export", "failures", "attention", "recurring", "recurring/1", "audit"]
    routes += [f"jobs/{job.id}{part}" for job in vars(jobs).values() for part in ("", "/log")]
    sources += [
        operator.client.get(f"{PREFIX}/api/{route}").raise_for_status().text for route in routes
    ]
    sources.append(operator.open("/suggestions", q="args.login.password:").source)

    assert not [source for source in sources if "hunter2" in source or "sk-live" in source]
    assert "[hidden]" in operator.open(f"/jobs/{jobs.failed.id}").one(id="arguments").text
    assert operator.open("/jobs/all", q="hunter2").job_ids == []
    assert operator.open("/jobs/all", q="args.login.password:hunter2-pw").job_ids == []


class TestPasswordInTheUrl:
    @pytest.fixture
    def database_url(self, postgres_url):
        return make_url(postgres_url).set(password="db-s3cret").render_as_string(False)

    def test_pages_name_the_database_without_it(self, scene, operator, database_url):
        job = scene.send.enqueue()
        for path in ("/", "/jobs/enqueued", f"/jobs/{job.id}"):
            page = operator.open(path)
            assert make_url(database_url).database in page.content.text
            assert "db-s3cret" not in page.source


def test_a_viewer_sees_everything_and_gets_no_control(scene, operator, viewer):
    populate(scene)
    pages = viewer.crawl()
    forms = ("/arguments", "/recurring/new", "/edit")
    assert pages.keys() == {href for href in operator.crawl() if not href.endswith(forms)}
    for href, page in pages.items():
        assert not page.content.all("button") + page.all("input", type="checkbox"), href


def test_a_wrong_address_says_what_is_wrong(scene, operator):
    scene.send.enqueue()
    for path, status, message in [
        ("/jobs/999", 404, "There is no job 999"),
        ("/jobs/" + "9" * 30, 404, "There is no job"),
        ("/jobs/pending", 404, "no job or list called pending"),
        ("/jobs/1/runs/9", 404, "no record of run 9"),
        ("/queues/nope", 404, "no queue nope"),
        ("/tasks/nope", 404, "nope"),
        ("/batches/5", 404, "no batch 5"),
        ("/recurring/5", 404, "no schedule 5"),
        ("/operations/5", 404, "5"),
        ("/?period=year", 422, "period must be one of"),
        ("/jobs/all?cursor=zzz", 422, "cursor"),
        ("/jobs/all?q=tsk:x", 422, "Did you mean task?"),
        (f"/jobs/{'9' * 5000}", 404, "nothing at this address"),
    ]:
        page = operator.open(path)
        assert page.status == status, path
        assert message in page.one(**{"data-message": None}).text
