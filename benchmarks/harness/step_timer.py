"""Times the steps of one feature at one size, for the `features` suite."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial

from benchmarks.harness.deployment import Deployment
from benchmarks.harness.interfaces import Cli, Http, Interface, Python
from benchmarks.harness.timing import time_call


class StepTimer(ExitStack):
    def __init__(self, deployment: Deployment) -> None:
        super().__init__()
        self._deployment = deployment
        #: Seconds per unit, keyed by step, interface and unit (such as "job" or "call").
        self.results: dict[tuple[str, str, str], float] = {}

    @cached_property
    def http(self) -> Http:
        return Http(self.enter_context(self._deployment.dashboard())[0])

    @property
    def interfaces(self) -> list[Interface]:
        return [Python(self._deployment), Cli(self._deployment), self.http]

    @contextmanager
    def timing(
        self, step: str, count: int, via: str = "Python", per: str = "job"
    ) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.results[step, via, per] = (time.perf_counter() - started) / count

    def record_server_time(self, step: str, took: float, count: int, per: str = "job") -> None:
        self.results[step, "server", per] = took / count

    def call(self, step: str, request: Callable[[Interface], object]) -> None:
        """Time one request through each interface. The CLI's time includes its start-up."""
        for via in self.interfaces:
            repeats = 1 if isinstance(via, Cli) else 3
            self.results[step, via.name, "call"] = _median(partial(request, via), repeats)

    def page(self, step: str, path: str) -> None:
        self.results[step, "page", "call"] = _median(partial(self.http.get, path), 3)

    def bulk_call(self, step: str, count: int, request: Callable[[Interface], int]) -> None:
        """Time a request that handles `count` jobs, through each interface."""
        for via in self.interfaces:
            with self.timing(step, count, via.name):
                expect(request(via), count, f"{step} through {via.name}")


def expect(found: int, wanted: int, what: str) -> None:
    if found != wanted:
        raise RuntimeError(f"{what} gave {found:,}, not {wanted:,}.")


def _median(work: Callable[[], object], repeats: int) -> float:
    return statistics.median(time_call(work) for _ in range(repeats))
