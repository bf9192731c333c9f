"""A Django project with the dashboard, and its tests. test_dashboard.py runs it in a process."""

import asyncio
import json
import re
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import django
import httpx2
import pytest
from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.core.management import call_command
from django.http import HttpResponseRedirect
from django.test import Client, override_settings
from django.urls import include, path, reverse

from stoker.dashboard import User

settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=__name__,
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    INSTALLED_APPS=[
        *(f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes", "sessions")),
        "stoker.django",
    ],
    MIDDLEWARE=[
        "django.middleware.security.SecurityMiddleware",
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.common.CommonMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.auth.middleware.LoginRequiredMiddleware",
        "django.middleware.clickjacking.XFrameOptionsMiddleware",
    ],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}],
    STATIC_URL="/static/",
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": Path("site.sqlite3").resolve(),
            "ATOMIC_REQUESTS": True,
            "OPTIONS": {"transaction_mode": "IMMEDIATE"},
        }
    },
)
django.setup()

from django.contrib import admin, auth  # noqa: E402

from stoker.django import app, dashboard_urls  # noqa: E402

POLL = {"HX-Request": "true"}


@app.task
def greet(name: str) -> None: ...


async def by_header(request):
    match request.headers.get("x-role"):
        case "denied":
            raise PermissionDenied
        case "elsewhere":
            return HttpResponseRedirect("/sso")
        case role:
            return role and User("Zoë", role)


urlpatterns = [
    path("admin/", admin.site.urls),
    path("jobs/", dashboard_urls()),
    path("büro/<int:team>/", include(([path("all jobs/", dashboard_urls())], "office"))),
    path("own/", include(([path("", dashboard_urls(authorize=by_header))], "own"))),
]
AT_IMPORT = ("fastapi" in sys.modules, threading.active_count(), Path("site.sqlite3").exists())


class WithoutAdmin:
    urlpatterns = urlpatterns[1:]


@pytest.fixture(scope="module", autouse=True)
def _users():
    call_command("migrate", verbosity=0)
    users = auth.get_user_model().objects
    users.create_superuser("root", password="secret")
    users.create_user("editor", is_staff=True)
    users.create_user("customer")


def signed_in(name):
    client = Client(enforce_csrf_checks=True)
    client.force_login(auth.get_user_model().objects.get(username=name))
    return client


def delete(client, job, at="/jobs", **headers):
    body = {"ids": [job.id]}
    return client.post(f"{at}/api/jobs/delete", body, "application/json", headers=headers)


def test_importing_the_urls_loads_no_fastapi_starts_no_thread_and_opens_no_database():
    assert AT_IMPORT == (False, 1, False)


def test_a_visitor_is_sent_to_the_login_with_the_way_back():
    reply = Client().get("/jobs/jobs/failed?q=é")
    assert reply.url == "/admin/login/?next=/jobs/jobs/failed%3Fq%3D%25C3%25A9"
    assert Client().get("/jobs").url == reverse("stoker:dashboard") == "/jobs/"
    with override_settings(ROOT_URLCONF=WithoutAdmin, LOGIN_URL="/enter"):
        assert Client().get("/jobs/").url == "/enter?next=/jobs/"


def test_what_cannot_come_back_from_a_login_gets_401():
    client = Client()
    poll = client.get("/jobs/", headers=POLL)
    assert (poll.status_code, poll["HX-Refresh"]) == (401, "true")
    assert "tokens create" in client.get("/jobs/api/jobs").json()["detail"]
    assert client.get("/jobs/metrics").status_code == 401
    assert "Your last action was not done" in client.post("/jobs/actions").text
    assert client.get("/jobs/healthz").json() == {"status": "ok"}


def test_superusers_act_staff_read_and_others_are_refused():
    job = greet.enqueue("Ada")
    assert signed_in("customer").get("/jobs/").status_code == 403
    assert signed_in("editor").get("/jobs/").status_code == 200
    assert delete(signed_in("editor"), job).status_code == 403
    assert delete(signed_in("root"), job, Origin="https://other.example").status_code == 403
    assert job.state == "enqueued"
    assert delete(signed_in("root"), job, Origin="http://testserver").json()
    assert (job.state, app.admin.audit().items[0].actor) == ("deleted", "root")


@override_settings(
    AUTHENTICATION_BACKENDS=["django.contrib.auth.backends.AllowAllUsersModelBackend"]
)
def test_an_inactive_superuser_is_refused():
    auth.get_user_model().objects.create_superuser("former", is_active=False)
    assert signed_in("former").get("/jobs/").status_code == 403


def test_authorize_replaces_the_staff_check():
    statuses = {
        role: Client().get("/own/", headers={"x-role": role}).status_code
        for role in ("viewer", "king", "denied", "elsewhere", "")
    }
    assert statuses == {"viewer": 200, "king": 401, "denied": 403, "elsewhere": 302, "": 302}


def test_a_redirect_of_the_dashboard_has_a_url_as_djangos_do():
    response = Client().get("/own/jobs", headers={"x-role": "viewer"})
    assert response.url == response["Location"]


def test_a_token_needs_no_session():
    from stoker.admin.auth.accounts import Accounts
    from stoker.values.actions import Actor

    accounts = Accounts(app.database, Actor("test", "cli"))
    client = Client(enforce_csrf_checks=True)
    viewer = {"Authorization": f"Bearer {accounts.create_token('prometheus', 'viewer')}"}
    operator = {"Authorization": f"Bearer {accounts.create_token('deploy', 'operator')}"}
    assert "stoker_jobs" in client.get("/jobs/metrics", headers=viewer).text
    job = greet.enqueue("Ada")
    assert delete(client, job, **viewer).status_code == 403
    assert delete(client, job, Authorization="Bearer wrong").status_code == 401
    assert (delete(client, job, **operator).status_code, job.state) == (200, "deleted")


def test_links_and_assets_follow_a_nested_prefix_and_the_script_name():
    page = signed_in("root").get("/büro/7/all jobs/", SCRIPT_NAME="/site")
    (sheet, *_) = re.findall(r'stylesheet" href="/site(/b%C3%BCro/7/all%20jobs/[^"]+)', page.text)
    asset = Client().get(sheet)
    assert (asset.status_code, asset["Content-Type"]) == (200, "text/css; charset=utf-8")
    assert Client().get(sheet, headers={"If-None-Match": asset["ETag"]}).status_code == 304
    assert (page["X-Frame-Options"], page["Cache-Control"]) == ("DENY", "no-store")


def test_a_body_may_be_as_large_as_the_dashboard_allows():
    client = signed_in("root")
    for megabytes, status in (3, 200), (5, 413):
        body = '{"ids": [987654]}' + " " * megabytes * 2**20
        assert client.post("/jobs/api/jobs/delete", body, "application/json").status_code == status


def test_the_test_client_sees_the_jobs_of_isolated():
    from stoker.testing import isolated

    client = signed_in("root")
    for name in "first", "second":
        with isolated(app):
            greet.enqueue(name)
            assert client.get("/jobs/api/counts").json()["enqueued"] == 1
            assert name in client.get("/jobs/jobs/1").text
    assert "second" not in client.get("/jobs/jobs/1").text


@contextmanager
def wsgi_server():
    from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
    from django.core.wsgi import get_wsgi_application

    with ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler) as server:
        server.set_app(get_wsgi_application())
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server.server_port
        server.shutdown()


def asgi_server():
    from django.core.asgi import get_asgi_application

    from tests.dashboard.support import serving

    return serving(get_asgi_application(), lifespan="off")


@pytest.mark.filterwarnings("error:StreamingHttpResponse")
@pytest.mark.parametrize("server", [wsgi_server, asgi_server])
def test_signing_in_acting_and_exporting_on_a_real_server(server):
    name = f"Zoë-{server.__name__}"
    job, *_ = (greet.enqueue(name) for _ in range(3))
    with server() as port, httpx2.Client(base_url=f"http://127.0.0.1:{port}") as browser:
        browser.follow_redirects = True
        login = browser.get("/jobs/jobs/enqueued", params={"q": name})
        form = dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', login.text))
        page = browser.post(login.url, data=form | {"username": "root", "password": "secret"})
        assert (page.url.path, page.url.params["q"]) == ("/jobs/jobs/enqueued", name)

        action = {"action": "delete", "job": f"{job.id}:enqueued:0", "confirmed": "1"}
        proxy = {"Host": "shop.example", "Origin": "https://shop.example"}
        proxy |= {"Referer": "https://shop.example/jobs/queues", "X-Forwarded-Proto": "https"}
        reply = browser.post("/jobs/actions", data=action, headers=proxy, follow_redirects=False)
        assert job.state == "deleted"
        assert re.match(
            r"stoker_page=%2Fqueues;.* Path=/jobs;.* Secure", reply.headers["set-cookie"]
        )

        export = browser.get("/jobs/api/jobs/export", params={"q": name, "state": "enqueued"})
        assert [json.loads(line)["task"] for line in export.iter_lines()] == [greet.name] * 2
        assert "content-length" not in export.headers


def test_an_export_that_is_abandoned_stops_and_one_that_fails_says_so(monkeypatch):
    from stoker.admin import Admin
    from stoker.dashboard import bridge
    from tests.support.machine import until

    def export(*_):
        yield from ["{}\n"] * 1000
        raise RuntimeError("It broke.")

    # With a reference to each body, the garbage collector cannot do the work of `close`.
    bodies, exchange = [], bridge._exchange
    monkeypatch.setattr(bridge, "_exchange", lambda *a: bodies.append(exchange(*a)) or bodies[-1])
    monkeypatch.setattr(Admin, "export", export)
    client = signed_in("root")
    with pytest.raises(RuntimeError, match="It broke"):
        client.get("/jobs/api/jobs/export").getvalue()
    reply = client.get("/jobs/api/jobs/export")
    (task,) = asyncio.all_tasks(bridge._adapter.loop)
    reply.close()
    until(task.cancelled, 10)
