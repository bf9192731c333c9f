"""Finding out where a running job's code is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from traceback import StackSummary

from stoker.server.pool.worker_handle import WorkerHandle
from stoker.values.runs import Run
from stoker.worker import protocol, tracebacks

#: A control thread that has not answered by then cannot get the GIL, so faulthandler is asked.
_ANSWER_WAIT = 0.3
_DUMP_WAIT = 0.1
#: A worker on an overloaded machine may take a while to handle the signal.
_MOST_DUMP_WAITS = 10


@dataclass(slots=True)
class _Request:
    worker: WorkerHandle
    ticket: int
    deadline: float
    dump_waits: int = 0
    callbacks: list[Callable[[StackSummary], None]] = field(default_factory=list)


class Stacks:
    def __init__(self) -> None:
        self._requests: dict[Run, _Request] = {}

    def ask(
        self, worker: WorkerHandle, ticket: int, now: float, then: Callable[[StackSummary], None]
    ) -> None:
        run = worker.runs[ticket]
        if run not in self._requests:
            self._requests[run] = _Request(worker, ticket, now + _ANSWER_WAIT)
            worker.process.order(protocol.Order.SHOW_STACK, ticket)
        self._requests[run].callbacks.append(then)

    def answer(self, run: Run, frames: StackSummary) -> None:
        if request := self._requests.pop(run, None):
            for callback in request.callbacks:
                callback(frames)

    def tick(self, now: float) -> None:
        for run, request in list(self._requests.items()):
            worker = request.worker
            if request.ticket not in worker.runs:
                del self._requests[run]
            elif now >= request.deadline:
                dump = worker.process.read_dump()
                if not request.dump_waits:
                    worker.process.signal(protocol.DUMP_SIGNAL)
                elif dump or request.dump_waits == _MOST_DUMP_WAITS:
                    self.answer(run, tracebacks.frames_of_dump(dump))
                request.deadline = now + _DUMP_WAIT
                request.dump_waits += 1
