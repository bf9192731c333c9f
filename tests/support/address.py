"""An address that moves from one database server to another."""

from tests.support.proxy import Proxy


class Address(Proxy):
    def __init__(self, port):
        self._silenced = set()
        super().__init__(port)

    def move_to(self, port):
        """Send new connections elsewhere. The open ones stay as they are."""
        self.target = ("127.0.0.1", port)

    def silence(self):
        """Go on accepting data on the open connections, but pass nothing on, not even their end."""
        self._silenced.update(self._sockets[1:])

    def __exit__(self, *_):
        self._silenced.clear()
        super().__exit__()

    def _pump(self, source, sink, *others):
        super()._pump(source, _Outlet(sink, self._silenced), *others)


class _Outlet:
    def __init__(self, sink, silenced):
        self._sink = sink
        self._silenced = silenced

    def sendall(self, data):
        if self._sink not in self._silenced:
            self._sink.sendall(data)

    def shutdown(self, how):
        if self._sink not in self._silenced:
            self._sink.shutdown(how)
