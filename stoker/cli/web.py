"""Serving the dashboard with uvicorn."""

from __future__ import annotations

import json
import os
import signal
import socket
import sys

import uvicorn

from stoker.errors import ConfigurationError
from stoker.settings import Settings


def listen(host: str, port: int) -> socket.socket:
    """Bind before anything else starts, so that a port in use leaves nothing behind."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise ConfigurationError(
            f"Cannot listen on {host} port {port}: {reason}. Choose another --port or --host."
        ) from None
    # Connections inherit it. Without it, a reply sent in two writes stalls for 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def exit_on_signals() -> None:
    """Make SIGTERM and Ctrl-C unwind the stack, so that servers are stopped on the way out."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))


def serve(listener: socket.socket, settings: Settings, auth: str | None) -> None:
    host, port = listener.getsockname()[:2]
    shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    launch = {"settings": dict(settings), "auth": auth, "url": f"http://{shown}:{port}"}
    os.environ["STOKER_DASHBOARD_LAUNCH"] = json.dumps(launch)
    config = uvicorn.Config(
        "stoker.dashboard.standalone:create",
        factory=True,
        # Access is never decided by a header that anyone can send, and the sign-in link's token
        # stays out of the logs.
        proxy_headers=False,
        access_log=False,
        log_config=None,
        log_level="warning",
        timeout_graceful_shutdown=1,
    )
    uvicorn.Server(config).run([listener])
