"""A TCP proxy on loopback that is slow or goes wrong on request, and counts what it passes on."""

import socket
import threading
import time
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

#: ReadyForQuery, with the status "idle".
_OUTSIDE_A_TRANSACTION = b"Z\0\0\0\5I"
_IDLE_TEST = "SHOW transaction_read_only"


class Proxy:
    def __init__(self, port, unix_directory=None, *, delay=0.0, counting=True):
        """Given the directory of PostgreSQL's socket, it connects through that."""
        #: Where new connections go.
        self.target = ("127.0.0.1", port)
        #: Seconds added to each round trip.
        self.delay = delay
        self.counting = counting
        self._counts_lock = threading.Lock()
        self.reset_counts()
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
        return url.replace(f":{self.target[1]}/", f":{self.port}/")

    def reset_counts(self):
        #: The SQL of the statements that clients sent, as one list for each round trip.
        self.exchanges = []
        self.bytes_sent = self.bytes_received = 0

    @property
    def round_trips(self):
        """It leaves out a pool's test of an idle connection, which depends on timing."""
        return sum(each != [_IDLE_TEST] for each in list(self.exchanges))

    @property
    def statements(self):
        return [text for exchange in list(self.exchanges) for text in exchange]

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
                self._sockets += [client, server]
                arguments = (client, server, self._path or self.target)
                threading.Thread(target=self._relay, args=arguments, daemon=True).start()

    def _relay(self, client, server, target):
        """Serve one connection to its end. If the target is down, that end comes at once."""
        with client, server, suppress(OSError):
            server.connect(target)
            for each in (client, server):
                if each.family == socket.AF_INET:
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            transaction = bytearray()
            arguments = (server, client, transaction, True)
            replies = threading.Thread(target=self._pump, args=arguments, daemon=True)
            replies.start()
            self._pump(client, server, transaction, False)
            replies.join()

    def _pump(self, source, sink, transaction, carries_replies):
        requests = _Requests()
        # Replies carry the whole delay, which takes half as many timers as splitting it would.
        line = None
        with suppress(OSError):
            while data := source.recv(2**18):
                if carries_replies and (text := self._stalled_by) and text in data:
                    self._stalled_by, self.has_stalled = None, True
                    return
                self.is_holding_back = not self._flowing.is_set()
                self._flowing.wait()
                if self.counting:
                    self._count(data, None if carries_replies else requests)
                if self.counting or self._doomed_by:
                    transaction += data
                if carries_replies and data.endswith(_OUTSIDE_A_TRANSACTION):
                    if (text := self._doomed_by) and text in transaction:
                        self._doomed_by = None
                        self.replies_lost += 1
                        break
                    transaction.clear()
                if carries_replies and self.delay:
                    line = line or _DelayLine()
                if line:
                    line.call(self.delay, partial(sink.sendall, data))
                else:
                    sink.sendall(data)
        if line:
            line.close()
        self._hang_up(source, sink)

    def _count(self, data, requests):
        with self._counts_lock:
            if requests:
                self.bytes_sent += len(data)
                self.exchanges += requests.feed(data)
            else:
                self.bytes_received += len(data)

    @staticmethod
    def _hang_up(*sockets):
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


class _DelayLine:
    """Makes each call after its delay, in order. Unlike a sleep, it leaves bandwidth as it is."""

    def __init__(self):
        self._calls = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def call(self, delay, action):
        self._calls.put((time.monotonic() + delay, action))

    def close(self):
        self._calls.put((0, None))
        self._thread.join()

    def _serve(self):
        with suppress(OSError):
            while (call := self._calls.get())[1]:
                if (wait := call[0] - time.monotonic()) > 0:
                    time.sleep(wait)
                call[1]()


class _Requests:
    """Reads what a client sends to PostgreSQL. A Query or a Sync message ends a round trip.

    It leaves out one that only prepares a statement for the first time on its connection. Some
    statements have several forms, and timing decides which call is the first to need each.
    """

    def __init__(self):
        self._unread = bytearray()
        self._prepared = {}
        self._statements = []
        self._ever_prepared = set()
        self._prepares_anew = False

    def feed(self, data):
        unread = self._unread
        unread += data
        while len(unread) >= 5:
            # The messages that open a connection have no type, so they start with their length.
            start = 1 if unread[0] else 0
            end = start + int.from_bytes(unread[start : start + 4])
            if len(unread) < end:
                return
            kind, fields = unread[:start], bytes(unread[start + 4 : end]).split(b"\0", 2)
            del unread[:end]
            if kind == b"P":
                self._prepared[fields[0]] = fields[1].decode()
                # One with no name is only parsed, for a single use.
                if fields[0] and (statement := (fields[1], fields[2])) not in self._ever_prepared:
                    self._ever_prepared.add(statement)
                    self._prepares_anew = True
            elif kind == b"B":
                self._statements.append(self._prepared[fields[1]])
            elif kind == b"Q":
                self._statements.append(fields[0].decode())
            if kind in (b"Q", b"S"):
                if self._statements or not self._prepares_anew:
                    yield self._statements
                self._statements, self._prepares_anew = [], False
