"""Finding out where a running job's code is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from traceback import StackSummary

from stoker.server.pool.worker_handle import WorkerHandle
from stoker.worker import protocol, signals, tracebacks

#: A control thread that has not answered by then cannot get the GIL, so faulthandler is asked.
_ANSWER_WAIT = 0.3
_DUMP_WAIT = 0.1
#: A worker on an overloaded machine may take a while to handle the signal.
_MOST_DUMP_WAITS = 10


@dataclass(slots=True)
class _Requests:
    """All that one worker has been asked for. One dump serves them all."""

    deadline: float
    dump_waits: int = 0
    dump: str = ""
    #: By ticket.
    callbacks: dict[int, list[Callable[[StackSummary], None]]] = field(default_factory=dict)


class Stacks:
    def __init__(self) -> None:
        self._requests: dict[WorkerHandle, _Requests] = {}

    def ask(
        self, worker: WorkerHandle, ticket: int, now: float, then: Callable[[StackSummary], None]
    ) -> None:
        callbacks = self._requests.setdefault(worker, _Requests(now + _ANSWER_WAIT)).callbacks
        if ticket not in callbacks:
            worker.process.order(protocol.Order.SHOW_STACK, ticket)
        callbacks.setdefault(ticket, []).append(then)

    def answer(self, worker: WorkerHandle, stack: protocol.Stack, now: float) -> None:
        if not (requests := self._requests.pop(worker, None)):
            return
        for callback in requests.callbacks.pop(stack.ticket, ()):
            callback(tracebacks.JobStack(stack.frames, stack.branches))
        if requests.callbacks:
            # Its control thread is at work, and will come to the others.
            self._requests[worker] = _Requests(now + _ANSWER_WAIT, callbacks=requests.callbacks)

    def tick(self, now: float) -> None:
        for worker, requests in list(self._requests.items()):
            if requests.callbacks.keys().isdisjoint(worker.runs):
                del self._requests[worker]
            elif now >= requests.deadline:
                dump = worker.process.read_dump()
                if requests.dump_waits:
                    requests.dump += dump
                    self._answer_from_dump(worker, requests)
                else:
                    worker.process.signal(signals.DUMP)
                requests.deadline = now + _DUMP_WAIT
                requests.dump_waits += 1

    def _answer_from_dump(self, worker: WorkerHandle, requests: _Requests) -> None:
        # A control thread that is still reading thousands of tasks will have the better answer.
        is_last_word = requests.dump and "/worker/live_stack.py" not in requests.dump
        if is_last_word or requests.dump_waits == _MOST_DUMP_WAITS:
            del self._requests[worker]
            stack = tracebacks.stack_of_dump(requests.dump, worker.mode, len(worker.running()))
            for ticket in requests.callbacks.keys() & worker.runs.keys():
                for callback in requests.callbacks[ticket]:
                    callback(stack)
