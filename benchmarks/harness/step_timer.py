"""Timing the steps of one feature at one size."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial

from benchmarks.harness.deployment import Rig
from benchmarks.harness.interfaces import Cli, Http, Interface, Python
from benchmarks.harness.runner import seconds


class Stopwatch(ExitStack):
    def __init__(self, rig: Rig) -> None:
        super().__init__()
        self._rig = rig
        #: Seconds for each item, by step, interface and what an item is.
        self.times: dict[tuple[str, str, str], float] = {}

    @cached_property
    def http(self) -> Http:
        return Http(self.enter_context(self._rig.browsing())[0])

    @property
    def interfaces(self) -> list[Interface]:
        return [Python(self._rig), Cli(self._rig), self.http]

    @contextmanager
    def timing(
        self, step: str, count: int, via: str = "Python", per: str = "job"
    ) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.times[step, via, per] = (time.perf_counter() - started) / count

    def served(self, step: str, took: float, count: int, per: str = "job") -> None:
        self.times[step, "server", per] = took / count

    def call(self, step: str, request: Callable[[Interface], object]) -> None:
        """One request through each interface. A command's time includes starting it."""
        for via in self.interfaces:
            repeats = 1 if isinstance(via, Cli) else 3
            self.times[step, via.name, "call"] = _median(partial(request, via), repeats)

    def page(self, step: str, path: str) -> None:
        self.times[step, "page", "call"] = _median(partial(self.http.get, path), 3)

    def sweep(self, step: str, count: int, request: Callable[[Interface], int]) -> None:
        """A request that deals with all of `count` jobs, through each interface."""
        for via in self.interfaces:
            with self.timing(step, count, via.name):
                expect(request(via), count, f"{step} through {via.name}")


def expect(found: int, wanted: int, what: str) -> None:
    if found != wanted:
        raise RuntimeError(f"{what} gave {found:,}, not {wanted:,}.")


def _median(work: Callable[[], object], repeats: int) -> float:
    return statistics.median(seconds(work) for _ in range(repeats))
