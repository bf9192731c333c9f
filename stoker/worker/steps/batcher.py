"""Letting the jobs of one worker share round trips."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import Context
from typing import Generic, TypeVar

Request = TypeVar("Request")
Answer = TypeVar("Answer")

_MOST_REQUESTS = 500
_MOST_BYTES = 2 * 2**20
#: Seconds without a request after which its thread ends.
_IDLE_TIMEOUT = 1.0


class Batcher(Generic[Request, Answer]):
    """One batch is under way at a time, and the requests that come meanwhile form the next."""

    def __init__(
        self,
        work: Callable[[Sequence[Request]], Sequence[Answer]],
        is_refusal: Callable[[Exception], bool],
    ) -> None:
        """`is_refusal` says whether an error may be the fault of a single request."""
        self._work, self._is_refusal = work, is_refusal
        self._waiting: deque[tuple[Request, int, Future[Answer]]] = deque()
        self._turn = threading.Lock()
        self._has_new = threading.Condition(threading.Lock())
        self._is_served = False

    def call(self, request: Request, size: int = 0) -> Answer:
        """A caller that is alone does the work itself, as changing threads would take longer."""
        if not self._waiting and self._turn.acquire(blocking=False):
            try:
                return self._work([request])[0]
            finally:
                self._turn.release()
        return self.submit(request, size).result()

    def submit(self, request: Request, size: int = 0) -> Future[Answer]:
        """The request cannot be cancelled."""
        future: Future[Answer] = Future()
        future.set_running_or_notify_cancel()
        with self._has_new:
            if not self._is_served:
                # In an empty context, or the thread would belong to this job.
                serving = threading.Thread(target=self._serve, name="stoker-steps", daemon=True)
                Context().run(serving.start)
                self._is_served = True
            self._waiting.append((request, size, future))
            self._has_new.notify()
        return future

    def _serve(self) -> None:
        while True:
            with self._has_new:
                if not self._has_new.wait_for(self._waiting.__len__, _IDLE_TIMEOUT):
                    self._is_served = False
                    return
            with self._turn:
                self._answer(self._next_batch())

    def _next_batch(self) -> list[tuple[Request, Future[Answer]]]:
        batch: list[tuple[Request, Future[Answer]]] = []
        room = _MOST_BYTES
        while self._waiting and room > 0 and len(batch) < _MOST_REQUESTS:
            request, size, future = self._waiting.popleft()
            batch.append((request, future))
            room -= size
        return batch

    def _answer(self, batch: list[tuple[Request, Future[Answer]]]) -> None:
        try:
            answers = self._work([request for request, _ in batch])
        except Exception as error:
            for request, future in batch:
                if len(batch) > 1 and self._is_refusal(error):
                    self._answer([(request, future)])
                else:
                    future.set_exception(error)
        else:
            for (_, future), answer in zip(batch, answers, strict=True):
                future.set_result(answer)
