import re
import subprocess
from contextlib import ExitStack, closing, contextmanager, suppress
from html import unescape

import httpx2
import pytest
from fastapi.testclient import TestClient

from stoker import Stoker
from stoker.dashboard import User, create_dashboard
from stoker.settings import Settings
from tests.dashboard.support import (
    PASSWORD,
    by_header,
    mounted,
    serving,
    sign_in,
)
from tests.support.machine import free_port, program, until

pytestmark = pytest.mark.slow

PREFIX = "/a/b/jobs"
FORWARDING = """
    proxy_http_version 1.1;
    proxy_set_header Host $http_host;
    proxy_set_header X-Forwarded-For $remote_addr;
    proxy_set_header X-Forwarded-Proto $scheme;
"""
CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    {temporary}
    upstream replicas {{ {servers} }}
    server {{
        listen 127.0.0.1:{port};
        location / {{ return 418; }}
        location {location} {{
            proxy_pass http://{target};
            add_header X-Replica $upstream_addr always;
            {headers}
        }}
    }}
}}
"""


@contextmanager
def nginx(directory, apps, target, location=f"{PREFIX}/", headers=FORWARDING):
    """Give a client for a real nginx that passes requests to the apps in turn."""
    binary, port = program("nginx", "nginx"), free_port()
    with ExitStack() as running:
        ports = [running.enter_context(serving(app)) for app in apps]
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        text = CONFIGURATION.format(
            temporary=" ".join(f"{kind}_temp_path {kind};" for kind in kinds),
            servers=" ".join(f"server 127.0.0.1:{each};" for each in ports),
            port=port,
            location=location,
            target=target.format(port=ports[0]),
            headers=headers,
        )
        (directory / "nginx.conf").write_text(text)
        command = [binary, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
        running.callback(running.enter_context(subprocess.Popen(command)).terminate)
        origin = f"http://127.0.0.1:{port}"
        client = httpx2.Client(base_url=origin, trust_env=False, timeout=30)

        def is_up():
            with suppress(httpx2.ConnectError):
                return client.get("/").status_code == 418

        until(is_up)
        client.headers["origin"] = origin
        yield running.enter_context(closing(client))


def crawl(client):
    """Fetch one link of each shape, as a page and as its poll, and give the forms' addresses."""
    pending, seen, forms, replicas = [f"{PREFIX}/"], set(), set(), set()
    while pending:
        link = pending.pop()
        shape = re.sub(r"=[^&]*", "", link)
        if shape in seen:
            continue
        seen.add(shape)
        reply = client.get(link, follow_redirects=True)
        assert reply.status_code == 200, link
        replicas.add(reply.headers["x-replica"])
        if "html" in reply.headers["content-type"]:
            assert client.get(reply.url, headers={"hx-request": "true"}).status_code == 200, link
            for name, value in re.findall(r'\s([\w:-]+)="((?:/|http)[^"]*)"', reply.text):
                if re.search("href|src|action|hx-|url", name):
                    assert value.startswith(f"{PREFIX}/"), (link, name, value)
                if name in ("href", "src"):
                    pending.append(unescape(value))
                elif name.endswith("action"):
                    forms.add(value)
    assert len(replicas) == 2
    assert {f"{PREFIX}{page}" for page in ("/jobs/1", "/servers", "/alerts")} <= seen
    assert any("/static/" in link for link in seen)
    return forms


def use_everything(client, database_url):
    app = Stoker(database_url)
    job = app.task(name="greet")(greet).enqueue("world")
    forms = crawl(client)
    assert f"{PREFIX}/actions" in forms
    selected = {"action": "delete", "job": f"{job.id}:enqueued:0", "confirmed": "true"}
    assert client.post(f"{PREFIX}/actions", data=selected).status_code == 200
    assert app.admin.job(job.id).state == "deleted"
    app.close()


def greet(name: str) -> None:
    """This task is never run."""


@pytest.mark.parametrize(
    ("target", "database_url"),
    [("replicas", "sqlite"), ("replicas/", "postgres")],
    ids=["whole path", "stripped"],
    indirect=["database_url"],
)
def test_standalone_replicas_work_under_a_prefix(target, accounts, create, database_url, tmp_path):
    apps = [create(root_path="a/b/jobs/") for _ in range(2)]
    assert f"http://testserver{PREFIX}/login?token=" in apps[0].printed
    with nginx(tmp_path, apps, target) as client:
        for _ in apps:
            client.cookies.clear()
            reply = client.get(f"{PREFIX}/login?token={apps[0].token}")
            assert reply.headers["location"] == f"{PREFIX}/"
        accounts.add_user("dana", "operator", PASSWORD)
        assert f'action="{PREFIX}/login"' in client.get(f"{PREFIX}/queues").text
        reply = sign_in(client, at=PREFIX, next="/queues")
        assert reply.headers["location"] == f"{PREFIX}/queues"
        assert f"Path={PREFIX};" in reply.headers["set-cookie"]
        use_everything(client, database_url)
        assert client.post(f"{PREFIX}/logout").headers["location"] == f"{PREFIX}/login"
        assert client.get(f"{PREFIX}/").status_code == 401


@pytest.mark.filterwarnings("ignore:The `root_path` parameter")
@pytest.mark.parametrize("stripped", [False, True], ids=["whole path", "stripped"])
def test_mounted_replicas_work_under_a_prefix(stripped, database, database_url, tmp_path):
    where = {"at": "/jobs", "root_path": "/a/b"} if stripped else {"at": PREFIX}
    apps = [mounted(database_url, lambda _: User("dana", "operator"), **where) for _ in range(2)]
    with nginx(tmp_path, apps, "replicas/jobs/" if stripped else "replicas") as client:
        use_everything(client, database_url)


@pytest.mark.parametrize("auth", [None, "local"])
def test_a_proxy_on_the_same_host_does_not_make_remote_clients_local(
    auth, database, create, tmp_path
):
    headers = FORWARDING if auth else ""
    with nginx(tmp_path, [create(auth)], "127.0.0.1:{port}/", headers=headers) as client:
        reply = client.get(f"{PREFIX}/")
    assert (reply.status_code, "sign-in link" in reply.text) == (401, True)


@pytest.mark.parametrize(
    ("path", "title"),
    [
        ("/", "Overview"),
        ("/jobs/", "Overview"),
        ("/jobs/failed", "Failed"),
        ("/jobs/jobs/failed/", "Failed"),
        ("/queues", "Queues"),
        ("/jobs/queues", "Queues"),
    ],
)
def test_a_prefix_named_like_a_page_works_stripped_or_not(database, database_url, path, title):
    settings = Settings.load(database_url=database_url, root_path="/jobs")
    client = TestClient(create_dashboard(settings, authorize=by_header))
    assert f"<title>{title}" in client.get(path, headers={"x-role": "viewer"}).text


def test_the_setting_names_the_prefix_of_a_mount_that_cannot_know_it(database_url):
    settings = Settings.load(
        database_url=database_url, dashboard_url=f"https://ops.example{PREFIX}/"
    )
    document = TestClient(mounted(settings)).get(
        "/jobs/api/openapi.json", headers={"x-role": "viewer"}
    )
    assert document.json()["servers"] == [{"url": PREFIX}]
