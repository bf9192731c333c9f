"""Times the steps of one feature at one size, for the `features` suite."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial

from benchmarks.harness.deployment import Deployment
from benchmarks.harness.interfaces import Cli, Http, Interface, Python
from benchmarks.harness.timing import time_call, wait_until

#: By step and unit (such as "job" or "call"), and then by interface: the seconds per unit.
Timings = dict[tuple[str, str], dict[str, float]]


class StepTimer(ExitStack):
    def __init__(self, deployment: Deployment) -> None:
        super().__init__()
        self._deployment = deployment
        self.results: Timings = defaultdict(dict)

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
        self.results[step, per][via] = (time.perf_counter() - started) / count

    def record_server_time(self, step: str, took: float, count: int, per: str = "job") -> None:
        self.results[step, per]["Server"] = took / count

    def clearing(self, step: str, state: str) -> None:
        """Start a server, and time how it removes the jobs from this state."""
        count = partial(self._deployment.count, state)
        before = count()
        with self._deployment.server(ready=False):
            began = wait_until(lambda: count() < before, f"the start of: {step}", 0.005)
            left = count()
            ended = wait_until(lambda: not count(), f"the end of: {step}", 0.02, 600)
        self.record_server_time(step, ended - began, max(left, 1))

    def call(self, step: str, request: Callable[[Interface], object], *, cli: bool = True) -> None:
        """Time one request through each interface. The CLI's time includes its start-up."""
        for via in self.interfaces:
            if repeats := int(cli) if isinstance(via, Cli) else 3:
                self.results[step, "call"][via.name] = _median(partial(request, via), repeats)

    def page(self, step: str, path: str) -> None:
        self.results[step, "call"]["Page"] = _median(partial(self.http.get, path), 3)

    def bulk_call(
        self, step: str, count: int, request: Callable[[Interface], int], per: str = "job"
    ) -> None:
        """Time a request that handles `count` jobs, through each interface."""
        for via in self.interfaces:
            with self.timing(step, count, via.name, per):
                expect(request(via), count, f"{step} through {via.name}")


def expect(found: int, wanted: int, what: str) -> None:
    if found != wanted:
        raise RuntimeError(f"{what} gave {found:,}, not {wanted:,}.")


def _median(work: Callable[[], object], repeats: int) -> float:
    return statistics.median(time_call(work) for _ in range(repeats))
