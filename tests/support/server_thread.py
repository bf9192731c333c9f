"""A real server with real workers, whose supervisor runs in the test, on the test's clock."""

import sys
import threading
import time
from unittest.mock import patch

from tests.support.machine import until


class ManualClock:
    """It runs like the monotonic clock until the test stops it or moves it forward."""

    def __init__(self):
        self._ahead = 0.0
        self._stopped_at = None

    def __call__(self):
        return (self._stopped_at or time.monotonic()) + self._ahead

    def stop(self):
        self._stopped_at = time.monotonic()

    def resume(self):
        self._stopped_at = None

    def advance(self, seconds):
        self._ahead += seconds


class ServerThread:
    def __init__(self, module, directory):
        from stoker.server.server import Server

        self.clock = ManualClock()
        self._started = self._closing = False
        # Workers import the module through the path that their supervisor had at its creation.
        with patch.object(sys, "path", [str(directory), *sys.path]):
            self._server = Server(module.app, f"{module.__name__}:app", clock=self.clock)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        until(lambda: self._started, what="the server to start")

    def _serve(self):
        try:
            self._started = self._server.start()
            self._server.supervisor.run_until(lambda: self._closing)
        finally:
            self._server.supervisor.kill_all()
            self._server.shut_down()

    def close(self):
        self.clock.resume()
        self._closing = True
        self._server.request_stop()
        self._thread.join(30)
        assert not self._thread.is_alive()
