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
    dump: str = ""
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
                if request.dump_waits:
                    request.dump += dump
                    self._answer_from_dump(run, request)
                else:
                    worker.process.signal(protocol.DUMP_SIGNAL)
                request.deadline = now + _DUMP_WAIT
                request.dump_waits += 1

    def _answer_from_dump(self, run: Run, request: _Request) -> None:
        # A control thread that is still reading thousands of tasks will have the better answer.
        is_last_word = request.dump and "/worker/live_stack.py" not in request.dump
        if is_last_word or request.dump_waits == _MOST_DUMP_WAITS:
            mode, jobs = request.worker.mode, len(request.worker.running())
            self.answer(run, tracebacks.stack_of_dump(request.dump, mode, jobs))
