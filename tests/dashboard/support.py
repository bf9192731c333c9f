"""Dashboards, and real HTTP servers on loopback to put them behind."""

import re
import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from fastapi import FastAPI

from stoker.dashboard import User, create_dashboard
from stoker.storage.schema.admin import sessions, sign_in_attempts
from tests.support.machine import until

PASSWORD = "correct horse"
#: Any route that every signed-in visitor may read.
INSIDE = "/api/jobs"

on_both_databases = pytest.mark.parametrize("database_url", ["sqlite", "postgres"], indirect=True)


def by_header(request):
    role = request.headers.get("x-role")
    return User("dana", role) if role else None


def mounted(url, authorize=by_header, at="/jobs", **host_options):
    host = FastAPI(**host_options)
    host.mount(at, create_dashboard(url, authorize=authorize))
    return host


def token_in(printed):
    found = re.search(r"\?token=(\S+)", printed)
    return found and found[1]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def sign_in(client, name="dana", password=PASSWORD, at="", **fields):
    data = {"name": name, "password": password} | fields
    return client.post(f"{at}/login", data=data, follow_redirects=False)


def age(database, seconds):
    """Bring sessions and counts of attempts this much nearer to their end."""
    with database.write() as tx:
        for table in (sessions, sign_in_attempts):
            tx.execute(table.update().values(expires_at=table.c.expires_at - seconds))


@contextmanager
def serving(app, **options):
    """Give the port on which uvicorn serves the app."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = uvicorn.Config(app, log_config=None, proxy_headers=False, **options)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        until(lambda: server.started)
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join(30)
