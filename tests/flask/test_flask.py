import runpy
import shutil
import sys
from pathlib import Path

import pytest
from flask import Flask, abort, current_app, redirect, request, session
from flask_wtf import CSRFProtect

from stoker import ConfigurationError, Stoker
from stoker.dashboard import User
from stoker.flask import init_app
from stoker.testing import isolated

EXAMPLE = Path(__file__).parents[2] / "examples/flask_site/shop.py"
POLL = {"HX-Request": "true"}


@pytest.fixture
def jobs():
    jobs = Stoker()
    with isolated(jobs):
        yield jobs


def site(jobs, authorize, **options):
    app = Flask("site")
    app.secret_key = "test"
    init_app(app, jobs, authorize=authorize, **options)
    return app


def test_each_job_has_one_context_of_the_latest_app_and_so_have_its_hooks():
    jobs, seen = Stoker(), []

    @jobs.around_run
    def hook():
        seen.append(current_app.name)
        yield

    @jobs.task
    def plain():
        seen.append(current_app.name)

    @jobs.task(retries=0)
    async def awaited():
        raise ValueError(current_app.name)

    for name in "earlier", "latest":
        app = Flask(name)
        app.teardown_appcontext(lambda error: seen.append(repr(error)))
        init_app(app, jobs)
    with isolated(jobs) as sandbox:
        plain.enqueue(), awaited.enqueue()
        sandbox.run()
    assert seen == ["latest", "latest", "None", "latest", "ValueError('latest')"]
    assert app.extensions["stoker"] is jobs
    assert app.test_client().get("/jobs/").status_code == 404


def test_authorize_refuses_as_a_view_does(jobs):
    def who(request):
        session["asked"] = True
        status = request.headers["x-status"]
        return abort(int(status)) if status else None

    app = site(jobs, who)
    app.errorhandler(401)(lambda error: redirect("/login"))

    def statuses(path, **headers):
        asked = ({"x-status": each} | headers for each in ("", "401", "403"))
        return [app.test_client().get(path, headers=each).status_code for each in asked]

    assert statuses("/jobs/") == [401, 302, 403]
    assert statuses("/jobs/api/jobs") == statuses("/jobs/", **POLL) == [401, 401, 403]
    assert statuses("/jobs/healthz") == statuses("/jobs/static/icon.svg") == [200] * 3


def test_a_form_passes_the_apps_hooks_but_not_from_another_site(jobs):
    app = site(jobs, lambda request: User("dana", "operator"), prefix=" ops/tâches/ ")
    CSRFProtect(app)
    app.before_request(lambda: request.form.get("language"))
    job = jobs.task(name="nothing")(lambda: None).enqueue()
    form = {"action": "delete", "job": f"{job.id}:enqueued:0", "confirmed": "1"}
    post = app.test_client().post
    refused = post("/ops/tâches/actions", data=form, headers={"Sec-Fetch-Site": "cross-site"})
    assert (refused.status_code, job.state) == (403, "enqueued")
    post("/ops/tâches/actions", data=form)
    assert (job.state, jobs.admin.audit().items[0].actor) == ("deleted", "dana")
    page = app.test_client().get("/ops/tâches/jobs/deleted?q=é", "http://localhost/site")
    assert 'href="/site/ops/t%C3%A2ches/queues"' in page.text
    assert 'value="é"' in page.text


@pytest.mark.parametrize("auto_migrate", [True, False])
def test_the_first_request_makes_the_tables_if_the_app_may(tmp_path, auto_migrate):
    jobs = Stoker(tmp_path / "jobs.db", auto_migrate=auto_migrate)
    get = site(jobs, lambda request: None).test_client().get
    assert get("/jobs/healthz").status_code == (200 if auto_migrate else 503)
    # A token that cannot be checked is not a wrong one.
    script = get("/jobs/api/jobs", headers={"Authorization": "Bearer stoker_unknown"})
    assert script.status_code == (401 if auto_migrate else 503)
    for dashboard in jobs.followers:
        dashboard.state.background.stop()
        dashboard.state.database.close()


def test_mistakes_are_named(jobs):
    with pytest.raises(ConfigurationError, match="not a Stoker and a Flask"):
        init_app(jobs, Flask("site"))
    with pytest.raises(ConfigurationError, match="authorize must be a function"):
        site(jobs, True)


def test_the_example_under_isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop = runpy.run_path(shutil.copy(EXAMPLE, tmp_path), run_name="shop")
    shop["create_app"]({"SQLALCHEMY_DATABASE_URI": f"sqlite:///{tmp_path}/café.db"})
    assert shop["jobs"].settings.url == f"sqlite:///{tmp_path}/café.db"
    with isolated(shop["jobs"]) as sandbox:
        config = {"PASSWORD": "secret", "SQLALCHEMY_DATABASE_URI": "sqlite:///:memory:"}
        client = shop["create_app"](config).test_client()
        order = client.post("/orders", data={"item": "tea"}).location
        sandbox.run()
        assert client.get(order).json == {"item": "tea", "packed": True}
        assert client.get("/jobs/").location == "/"
        client.post("/login", data={"password": "secret"})
        assert "Packed tea in Leeds" in client.get("/jobs/jobs/1").text


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_a_server_gives_each_kind_of_job_its_own_session(project):
    shutil.copy(EXAMPLE, project.directory)
    (project.directory / "kinds.py").write_text(
        """
import sys
from shop import Order, create_app, db, jobs

def count():
    # With no commit, only the teardown keeps this row from the next job.
    db.session.add(Order(item="tea"))
    return db.session.query(Order).count()

async def awaited():
    return count()

kinds = [jobs.task(count, name=str(each), threaded=each) for each in (False, True)]
kinds.append(jobs.task(awaited))

if __name__ == "__main__":
    with create_app().app_context():
        made = [kind.using(session=db.session).enqueue() for kind in kinds * 2]
        db.session.commit()
    print([job.wait(60) for job in made], "fastapi" in sys.modules)
"""
    )
    # Before version 2.1, SQLAlchemy would choose psycopg2.
    url = {"SHOP_SQLALCHEMY_DATABASE_URI": project.url.replace("://", "+psycopg://")}
    server = project.start("server", "kinds:create_app()", "--workers", 1, "--preload", **url)
    server.wait_for("is ready")
    project.spawn([sys.executable, "kinds.py"], **url).wait_for("[1, 1, 1, 1, 1, 1] False")
