import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class FakeSentry(ThreadingHTTPServer):
    """It keeps all that it receives, and answers only while `answering` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.dsn = f"http://public@127.0.0.1:{self.server_port}/1"
        self.bodies = []
        self.answering = threading.Event()
        self.answering.set()

    @property
    def text(self):
        return "\n".join(self.bodies)

    def events(self, task=None):
        lines = [body.split("\n") for body in self.bodies]
        events = [json.loads(each[2]) for each in lines if json.loads(each[1])["type"] == "event"]
        return [each for each in events if task in (None, each.get("tags", {}).get("task"))]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers.get("Content-Encoding") == "br":
            import brotli

            body = brotli.decompress(body)
        elif self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        self.server.answering.wait()
        self.server.bodies.append(body.decode(errors="replace"))
        self.do_GET()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def sentry():
    with FakeSentry() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()
