"""Serving the dashboard with uvicorn."""

import os
import signal
import socket
import sys
import threading
from functools import partial
from typing import Any

import uvicorn
from uvicorn.importer import import_from_string

from stoker.cli.common import quick_imports
from stoker.errors import ConfigurationError
from stoker.settings import Settings

_SERVER_ONLY = {"include", "release", "queues", "workers", "async_jobs", "threads", "queue_workers"}


def listen(host: str, port: int) -> socket.socket:
    """Call this before starting any server, so that a port in use leaves nothing running."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise ConfigurationError(
            f"Cannot listen on {host} port {port}: {reason}. Choose another --port or --host."
        ) from None
    # Connections inherit this option. Without it, a reply sent in two writes stalls for 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def exit_on_signals() -> None:
    """Make SIGTERM and Ctrl-C unwind the stack, so that servers are stopped on the way out."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))


def serve(listener: socket.socket, settings: Settings, auth: str | None) -> None:
    _server(listener, settings, auth).run([listener])


class DashboardThread:
    """A dashboard that outlasts job servers, and restarts only if the settings change."""

    def __init__(self, listener: socket.socket, auth: str | None) -> None:
        self._listener = listener
        self._auth = auth
        self._settings: dict[str, Any] = {}
        self._running: tuple[uvicorn.Server, threading.Thread] | None = None

    def follow(self, settings: Settings) -> None:
        # A restart replaces the sign-in link, so the size of the pool must not cause one.
        relevant = {name: value for name, value in settings if name not in _SERVER_ONLY}
        if relevant != self._settings:
            self.close()
            server = _server(self._listener, settings, self._auth)
            # uvicorn closes the sockets that it is given.
            thread = threading.Thread(target=server.run, args=[[self._listener.dup()]], daemon=True)
            thread.start()
            self._settings, self._running = relevant, (server, thread)

    def close(self) -> None:
        if self._running:
            server, thread = self._running
            server.should_exit = True
            thread.join(5)


def _server(listener: socket.socket, settings: Settings, auth: str | None) -> uvicorn.Server:
    host, port = listener.getsockname()[:2]
    shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    # Imported by name, because the type checker does not see dashboard/ as part of `stoker`.
    with quick_imports():
        create = import_from_string("stoker.dashboard.standalone:create")
    config = uvicorn.Config(
        partial(create, settings, auth, f"http://{shown}:{port}"),
        factory=True,
        # Anyone can send X-Forwarded-For, so it must not replace the client's address.
        proxy_headers=False,
        # An access log would show the token of the sign-in link.
        access_log=False,
        log_config=None,
        log_level="warning",
        timeout_graceful_shutdown=1,
    )
    return uvicorn.Server(config)
