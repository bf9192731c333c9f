import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.admin.alerts.world import World


class Listener(ThreadingHTTPServer):
    """A webhook on loopback. It keeps what it accepts, and can refuse or stall instead."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"json://{self.address}/hook-secret"
        self.messages, self.pings, self.refusals = [], [], 0
        self.paths = []
        self.status, self.answer = 200, b'{"requestId": "1"}'
        self.answering = threading.Event()
        self.answering.set()

    @property
    def titles(self):
        return [message["title"].removeprefix("Stoker: ") for message in self.messages]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.pings.append(self.path)
        self._reply(200)

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.answering.wait(30)
        if (status := self.server.status) == 200:
            self.server.messages.append(message)
            self.server.paths.append(self.path)
        else:
            self.server.refusals += 1
        self._reply(status)

    def _reply(self, status):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(self.server.answer)

    def log_message(self, *_):
        pass


@pytest.fixture
def listen():
    started = []

    def listen():
        started.append(Listener())
        threading.Thread(target=started[-1].serve_forever, args=[0.02], daemon=True).start()
        return started[-1]

    yield listen
    for listener in started:
        listener.answering.set()
        listener.shutdown()
        listener.server_close()


@pytest.fixture
def hook(listen):
    return listen()


@pytest.fixture
def database_url(request):
    """SQLite, unless the test asks for both."""
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_url")


@pytest.fixture
def world(database_url, caplog):
    world = World(database_url)
    yield world
    world.app.close()
    # A step that raises is only logged, which would hide it from a test that expects no change.
    errors = [each for each in caplog.get_records("call") if each.levelno >= logging.ERROR]
    assert [each.getMessage() for each in errors if each.name == "stoker.alerts"] == []
