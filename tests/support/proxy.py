"""A TCP proxy on loopback that goes wrong on request."""

import socket
import threading
from contextlib import suppress

#: ReadyForQuery, with the status "idle".
_OUTSIDE_A_TRANSACTION = b"Z\0\0\0\5I"


class Proxy:
    def __init__(self, port, unix_directory=None):
        """Given the directory of PostgreSQL's socket, it connects through that."""
        self._target = ("127.0.0.1", port)
        self._path = unix_directory and f"{unix_directory}/.s.PGSQL.{port}"
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.replies_lost = 0
        self.is_holding_back = self.has_stalled = False
        self._flowing = threading.Event()
        self._flowing.set()
        self._doomed_by = self._stalled_by = None
        self._sockets = [self._listener]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._hang_up(*self._sockets)
        self.thaw()
        for each in self._sockets:
            each.close()

    def route(self, url):
        return url.replace(f":{self._target[1]}/", f":{self.port}/")

    def freeze(self):
        """Pass nothing on, and close nothing."""
        self._flowing.clear()

    def stall_at_reply(self, text):
        """Read no more from the next connection whose reply carries this text."""
        self._stalled_by = text.encode()

    def thaw(self):
        self._flowing.set()

    def drop_connections(self):
        self._hang_up(*self._sockets[1:])

    def lose_commit_reply(self, text):
        """Let the next PostgreSQL transaction that carries this text commit, then hang up on it."""
        self._doomed_by = text.encode()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.socket(socket.AF_UNIX if self._path else socket.AF_INET)
                server.connect(self._path or self._target)
                self._sockets += [client, server]
                transaction = bytearray()
                for source, sink in ((client, server), (server, client)):
                    if sink.family == socket.AF_INET:
                        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    arguments = (source, sink, transaction, source is server)
                    threading.Thread(target=self._pump, args=arguments, daemon=True).start()

    def _pump(self, source, sink, transaction, carries_replies):
        with suppress(OSError):
            while data := source.recv(65536):
                if carries_replies and (text := self._stalled_by) and text in data:
                    self._stalled_by, self.has_stalled = None, True
                    return
                self.is_holding_back = not self._flowing.is_set()
                self._flowing.wait()
                transaction += data
                if carries_replies and data.endswith(_OUTSIDE_A_TRANSACTION):
                    if (text := self._doomed_by) and text in transaction:
                        self._doomed_by = None
                        self.replies_lost += 1
                        break
                    transaction.clear()
                sink.sendall(data)
        self._hang_up(source, sink)

    @staticmethod
    def _hang_up(*sockets):
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
