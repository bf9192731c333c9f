"""A loopback relay that delays each round trip to PostgreSQL. It has a process of its own."""

import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

from benchmarks.harness.processes import running
from tests.support.proxy import Proxy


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


if __name__ == "__main__":
    with Proxy(int(sys.argv[1]), delay=float(sys.argv[2]) / 1000, counting=False) as proxy:
        print(proxy.port, flush=True)
        signal.pause()
