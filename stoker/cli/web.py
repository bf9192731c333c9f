"""Serving the dashboard with uvicorn."""

import os
import signal
import socket
import sys
from functools import partial

import uvicorn
from uvicorn.importer import import_from_string

from stoker.errors import ConfigurationError
from stoker.settings import Settings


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
    host, port = listener.getsockname()[:2]
    shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    # Imported by name, because the type checker does not see dashboard/ as part of `stoker`.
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
    uvicorn.Server(config).run([listener])
