"""The supervisor's end of one worker process."""

from __future__ import annotations

import math
import os
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from itertools import count, islice

import msgpack

from stoker.server.pool.outcomes import assignment
from stoker.values.runs import Run
from stoker.worker import launch, protocol
from stoker.worker.process_tree import MARK, kill_group, kill_process_tree
from stoker.worker.protocol import Message

_tickets = count(1)


class Role(Enum):
    #: Plain jobs, one after another.
    PLAIN = auto()
    #: The event loop that async jobs share.
    SHARED = auto()
    #: One async job that must not share a loop.
    SOLO = auto()


class WorkerProcess:
    def __init__(self, launch_line: bytes) -> None:
        their_inbox, self.inbox = os.pipe()
        their_control, self._control = os.pipe()
        self.outbox, their_outbox = os.pipe()
        self._dump, their_dump = os.pipe()
        theirs = (their_inbox, their_control, their_outbox, their_dump)
        self._ours = (self.inbox, self._control, self.outbox, self._dump)
        #: In the environment of all that it starts.
        self.mark = os.urandom(8).hex()
        try:
            self._process = launch.spawn("stoker.worker", launch_line, theirs, **{MARK: self.mark})
        except OSError:
            self._close(self._ours)
            raise
        finally:
            self._close(theirs)
        for descriptor in self._ours:
            os.set_blocking(descriptor, False)
        self.pid = self._process.pid
        self._unpacker = protocol.unpacker()
        #: What its inbox had no room for yet.
        self.unsent = bytearray()

        self.ready = False
        self.used = False
        #: Whether its pipe has ended.
        self.hung_up = False
        #: The role of its present jobs, or of its last ones.
        self.role = Role.PLAIN
        #: The runs that it has not reported on, by ticket, in the order sent.
        self.runs: dict[int, Run] = {}
        #: When its first unreported plain job began, or when it became idle.
        self.since = time.monotonic()
        self.start_by = math.inf
        #: Each batch of async jobs that it has yet to confirm: its start-by time and tickets.
        self.unconfirmed: list[tuple[float, list[int]]] = []
        #: It gets no more jobs. If `tainted` too, it is killed rather than asked to quit.
        self.retiring = False
        self.tainted = False
        self.kill_at = math.inf
        self.killed = False
        #: Ended runs whose code may live on in it. They are released once it is dead.
        self.withheld: list[Run] = []
        #: Stopped async runs that go on off the loop, in a thread or a process pool.
        self.lingering: set[Run] = set()

    @property
    def idle(self) -> bool:
        return self.ready and not (self.runs or self.retiring or self.unconfirmed)

    def running(self) -> list[tuple[int, Run]]:
        """The runs that have started, as far as is known, with their tickets."""
        return list(islice(self.runs.items(), 1 if self.role is Role.PLAIN else None))

    def is_streaming(self, least: int) -> bool:
        """Whether it has so many quick jobs that their outcomes will come in a stream."""
        return len(self.runs) > least and next(reversed(self.runs.values())).cost < 0.001

    def assign(self, role: Role, runs: Iterable[Run], now: float, start_by: float) -> None:
        batch = dict(zip(_tickets, runs, strict=False))
        self.runs |= batch
        self.role, self.since, self.used = role, now, True
        if role is Role.PLAIN:
            self.start_by = start_by
        else:
            self.unconfirmed.append((start_by, list(batch)))
            for run in batch.values():
                run.started_at = now
        kind = protocol.RUN_PLAIN if role is Role.PLAIN else protocol.RUN_ASYNC
        self.send((kind, start_by, list(map(assignment, batch, batch.values()))))

    def began_at(self, run: Run) -> float:
        """When a running run began, on the monotonic clock."""
        return self.since if self.role is Role.PLAIN else run.started_at

    def send(self, message: Message) -> None:
        self.unsent += msgpack.packb(message)
        self.flush()

    def flush(self) -> None:
        try:
            del self.unsent[: os.write(self.inbox, self.unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self.unsent.clear()

    def tell(self, kind: int, ticket: int = 0) -> None:
        """Send to its control thread. A worker that has stopped reading is killed in the end."""
        # Once it has exited, the descriptor's number may belong to something else.
        if self._process.returncode is None:
            with suppress(OSError):
                os.write(self._control, msgpack.packb((kind, ticket)))

    def read(self) -> Iterator[Message]:
        """All that it had written when this was called."""
        with suppress(BlockingIOError):
            self._unpacker.feed(data := os.read(self.outbox, 2**20))
            if not data:
                # It is ending, or has closed its pipes and can no longer be heard.
                self.kill_at = min(self.kill_at, time.monotonic() + 1)
                self.retiring = self.hung_up = True
        return self._unpacker

    def read_dump(self) -> str:
        with suppress(BlockingIOError):
            return os.read(self._dump, 2**20).decode(errors="replace")
        return ""

    def signal(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    def memory(self) -> int:
        import psutil

        with suppress(psutil.Error):
            return psutil.Process(self.pid).memory_info().rss
        return 0

    def kill(self) -> None:
        self.killed = self.retiring = True
        self.kill_at = math.inf
        kill_process_tree(self.pid)

    def exit_code(self) -> int | None:
        return self._process.poll()

    def close(self) -> None:
        """Once it has exited."""
        kill_group(self.pid)
        self._close(self._ours)
        assert self._process.stdin is not None
        self._process.stdin.close()

    @staticmethod
    def _close(descriptors: Iterable[int]) -> None:
        for descriptor in descriptors:
            os.close(descriptor)
