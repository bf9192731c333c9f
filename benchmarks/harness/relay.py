"""A loopback relay that delays each round trip to a database. It has a process of its own.

It shares the cores with the queue that is measured. So it is one thread that only passes bytes on:
the tests' `Proxy` would cost a queue with many round trips more than that queue's own work.
"""

import select
import selectors
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from benchmarks.harness.processes import running

#: The seconds after which a socket whose buffer was full is tried again.
_RETRY = 0.0002


class Route(NamedTuple):
    url: str
    #: The relay's process, if there is one.
    pids: list[int]


@contextmanager
def delayed(url: str, milliseconds: float) -> Iterator[Route]:
    """Yield a route to the database that is this much slower. With no delay, it is direct."""
    if not milliseconds:
        yield Route(url, [])
        return
    port = urlsplit(url).port
    command = [sys.executable, "-m", "benchmarks.harness.relay", str(port), str(milliseconds)]
    with running(command, {}, stdout=subprocess.PIPE) as relay:
        assert relay.stdout
        yield Route(url.replace(f":{port}/", f":{int(relay.stdout.readline())}/"), [relay.pid])


class Relay:
    def __init__(self, port: int, delay: float) -> None:
        self._port, self._delay = port, delay
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=1_000)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self.listener, selectors.EVENT_READ)
        #: Replies carry the whole delay. Each has its due time and its socket. No bytes is a close.
        self._replies: deque[tuple[float, socket.socket, bytes]] = deque()
        self._unsent: dict[socket.socket, bytearray] = {}

    def run(self) -> None:
        replies = self._replies
        while True:
            wait = max(replies[0][0] - time.monotonic(), 0) if replies else None
            # The selector's own timeout would be rounded up to a whole millisecond.
            if select.select([self._selector], [], [], _RETRY if self._unsent else wait)[0]:
                for key, _ in self._selector.select(0):
                    if key.data:
                        self._receive(key.fileobj, *key.data)
                    else:
                        self._accept()
            for sink in list(self._unsent):
                self._write(sink, self._unsent.pop(sink))
            while replies and replies[0][0] <= time.monotonic():
                self._send(*replies.popleft()[1:])

    def _accept(self) -> None:
        client = self.listener.accept()[0]
        server = socket.create_connection(("127.0.0.1", self._port))
        for source, sink in ((client, server), (server, client)):
            source.setblocking(False)
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._selector.register(source, selectors.EVENT_READ, (sink, source is server))

    def _receive(self, source: socket.socket, sink: socket.socket, is_reply: bool) -> None:
        try:
            data = source.recv(2**16)
        except ConnectionError:
            data = b""
        if not data:
            self._selector.unregister(source)
        if is_reply:
            self._replies.append((time.monotonic() + self._delay, sink, data))
        else:
            self._send(sink, data)

    def _send(self, sink: socket.socket, data: bytes) -> None:
        if not data:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)
        elif sink in self._unsent:
            self._unsent[sink] += data
        else:
            self._write(sink, data)

    def _write(self, sink: socket.socket, data: bytes | bytearray) -> None:
        try:
            sent = sink.send(data)
        except BlockingIOError:
            sent = 0
        except ConnectionError:
            return
        if sent < len(data):
            self._unsent[sink] = bytearray(data[sent:])


if __name__ == "__main__":
    relay = Relay(int(sys.argv[1]), float(sys.argv[2]) / 1000)
    print(relay.listener.getsockname()[1], flush=True)
    relay.run()
