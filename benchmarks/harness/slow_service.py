"""A loopback HTTP service that answers each request after a delay. It has a process of its own."""

import asyncio
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.harness.processes import running

_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{}"


@contextmanager
def slow_service(seconds: float) -> Iterator[int]:
    """Yield the service's port."""
    command = [sys.executable, "-m", "benchmarks.harness.slow_service", str(seconds)]
    with running(command, {}, stdout=subprocess.PIPE) as service:
        assert service.stdout
        yield int(service.stdout.readline())


async def _serve(seconds: float) -> None:
    loop = asyncio.get_running_loop()

    # A bare protocol leaves the most CPU time to the queue that is measured.
    class Connection(asyncio.Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:
            self._transport = transport

        def data_received(self, data: bytes) -> None:
            loop.call_later(seconds, self._answer)

        def _answer(self) -> None:
            self._transport.write(_ANSWER)
            self._transport.close()

    server = await loop.create_server(Connection, "127.0.0.1", 0, backlog=1_000)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(float(sys.argv[1])))
