"""A worker's process and its pipes, as the supervisor sees them. No call here blocks."""

import fcntl
import mmap
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import msgpack

from stoker.server.pool.children import Adopted
from stoker.server.pool.preloader import Preloader
from stoker.worker import launch, protocol
from stoker.worker.process_tree import WORKER_VARIABLE, kill_group, kill_orphans, kill_process_tree

#: Only Linux can enlarge a pipe, and it limits their total size for each user.
_LARGE_PIPE = 2**19


class WorkerProcess:
    """Until the preloader has forked it, the preloader's process stands in for its own."""

    def __init__(
        self,
        launch_line: bytes,
        preloader: Preloader | None,
        selector: selectors.BaseSelector,
        on_readable: Callable[[], None],
    ) -> None:
        their_inbox, self._inbox = os.pipe()
        their_control, self._control = os.pipe()
        self._outbox, their_outbox = os.pipe()
        self._dump, their_dump = os.pipe()
        theirs = (their_inbox, their_control, their_outbox, their_dump)
        self._ours = (self._inbox, self._control, self._outbox, self._dump)
        # Every process that the worker starts inherits this variable, and can be found by it.
        self._mark = os.urandom(8).hex()
        variables = {WORKER_VARIABLE: self._mark, protocol.VERSION_VARIABLE: protocol.VERSION}

        def spawn(descriptors: Sequence[int]) -> subprocess.Popen[bytes]:
            return launch.spawn("stoker.worker", launch_line, descriptors, **variables)

        self._process: subprocess.Popen[bytes] | Adopted
        try:
            self._process = (
                preloader.fork(self._mark, theirs, spawn) if preloader else spawn(theirs)
            )
        except OSError:
            _close(self._ours)
            raise
        finally:
            _close(theirs)
        for descriptor in self._ours:
            os.set_blocking(descriptor, False)
        self.pid = self._process.pid
        #: The preloader that has yet to fork it.
        self.awaits = preloader
        #: How long it waited for the preloader, which a later worker need not.
        self.waited = 0.0
        self._created_at = time.monotonic()
        self._killed = False
        self._decoder = protocol.Decoder()
        # As large as any pipe. Allocating it for each read would take three more system calls.
        self._received = mmap.mmap(-1, 2**20, mmap.MAP_PRIVATE)
        self.bytes_received = 0
        self._unsent = bytearray()
        self._selector = selector
        self._on_readable = on_readable
        self.resume()

    def pause(self) -> None:
        """Stop watching for its messages. It then waits as soon as its pipe is full."""
        self._unregister(self._outbox)

    def resume(self) -> None:
        if self._outbox not in self._selector.get_map():
            self._selector.register(self._outbox, selectors.EVENT_READ, self._on_readable)

    @property
    def unsent(self) -> int:
        """The bytes that wait for room in the pipe."""
        return len(self._unsent)

    def send(self, message: protocol.Message) -> None:
        """Send to the main thread. What does not fit in the pipe follows when there is room."""
        self._unsent += msgpack.packb(protocol.tagged(message))
        if len(self._unsent) > protocol.READ_SIZE:
            # Otherwise the worker would wait for the supervisor several times in each message.
            with suppress(AttributeError, OSError):
                fcntl.fcntl(self._inbox, fcntl.F_SETPIPE_SZ, _LARGE_PIPE)
        self._flush()

    def order(self, order: protocol.Order, ticket: int = 0) -> None:
        """Send to the control thread. A worker that no longer reads it is killed in the end."""
        # After the exit, the descriptor's number may belong to another file.
        if self._process.returncode is None:
            message = protocol.tagged(protocol.Control(order, ticket))
            with suppress(OSError):
                os.write(self._control, msgpack.packb(message))

    def receive(self) -> list[protocol.Message] | None:
        """Every message that it has written so far, or None if it has closed its pipe."""
        try:
            size = os.readv(self._outbox, [self._received])
        except BlockingIOError:
            return []
        if not size:
            self._unregister(self._outbox)
            return None
        self.bytes_received += size
        messages = self._decoder.feed(self._received[:size])
        if self.awaits and messages and isinstance(first := messages[0], protocol.Forked):
            self.awaits.note_fork(self.pid)
            self._process, self.pid, self.awaits = Adopted(first.pid), first.pid, None
            self.waited = max(first.began - self._created_at, 0)
            if self._killed:
                self.kill()
        return messages

    def read_dump(self) -> str:
        """What faulthandler has written, after a crash or `signals.DUMP`."""
        with suppress(BlockingIOError):
            return os.read(self._dump, 2**20).decode(errors="replace")
        return ""

    def memory(self) -> int:
        import psutil

        with suppress(psutil.Error):
            return psutil.Process(self.pid).memory_info().rss
        return 0

    def is_waiting(self) -> bool:
        """Whether its main thread is asleep just now, as in a wait for the network."""
        import psutil

        with suppress(psutil.Error):
            return psutil.Process(self.pid).status() == psutil.STATUS_SLEEPING
        return False

    def signal(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    def kill(self) -> None:
        self._killed = True
        # Running jobs may need the preloader's threads, so this waits until the fork is made.
        if self.awaits and not self.awaits.is_importing:
            return
        # After the exit, the process id may belong to another process.
        if self._process.returncode is None:
            kill_process_tree(self.pid)

    def kill_orphans(self, age: float) -> None:
        kill_orphans(self._mark, age)

    def exit_code(self) -> int | None:
        return self._process.poll()

    def close(self) -> None:
        """Call it after the exit. It kills whatever is left in the process group."""
        kill_group(self.pid)
        self._unregister(self._inbox)
        self._unregister(self._outbox)
        _close(self._ours)
        if self._process.stdin:
            self._process.stdin.close()

    def _flush(self) -> None:
        try:
            del self._unsent[: os.write(self._inbox, self._unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unsent.clear()
        if not self._unsent:
            self._unregister(self._inbox)
        elif self._inbox not in self._selector.get_map():
            self._selector.register(self._inbox, selectors.EVENT_WRITE, self._flush)

    def _unregister(self, descriptor: int) -> None:
        with suppress(KeyError):
            self._selector.unregister(descriptor)


def _close(descriptors: Iterable[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
