"""A worker's end of the pipe to its supervisor, which may stop reading it for a while."""

import os
import select
import signal
import threading
from collections.abc import Iterator
from itertools import islice

import msgpack

from stoker.worker import protocol
from stoker.worker.process_tree import kill_process_tree
from stoker.worker.protocol import Message

#: A write of up to this many bytes is whole or nothing, and fits in a pipe that has room.
_ATOMIC = select.PIPE_BUF
_SMALL_MESSAGE = 32
#: A job's own handler for one of these may raise or log, which would break a message in two.
_HANDLED_BY_JOBS = (
    signal.SIGALRM,
    signal.SIGVTALRM,
    signal.SIGPROF,
    signal.SIGTERM,
    signal.SIGINT,
    signal.SIGHUP,
    signal.SIGCHLD,
)


class SupervisorPipe:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._pack = msgpack.Packer().pack
        self._lock = threading.RLock()
        #: True in a child that a job forked, which must not send messages as the worker.
        self.forked = False

    def send(self, message: Message) -> None:
        """Wait until the message is in the pipe, where it outlives a kill of this process."""
        if self.forked:
            # The child has returned from the job's function, so it has nothing more to do.
            if isinstance(message, protocol.RunEnded):
                os._exit(0)
            return
        with self._lock:
            self._write(self._pack(protocol.tagged(message)))

    def send_while_room(self, messages: Iterator[Message], size: int = _SMALL_MESSAGE) -> None:
        """Send messages of up to `size` bytes. It never waits, and takes only those it sends."""
        if self.forked or not self._lock.acquire(blocking=False):
            return
        try:
            poller = select.poll()
            poller.register(self._descriptor, select.POLLOUT)
            while poller.poll(0) and (some := list(islice(messages, _ATOMIC // size or 1))):
                self._write(b"".join(map(self._pack, map(protocol.tagged, some))))
        finally:
            self._lock.release()

    def _write(self, data: bytes) -> None:
        try:
            if len(data) <= _ATOMIC:
                os.write(self._descriptor, data)
                return
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, _HANDLED_BY_JOBS)
            try:
                rest = memoryview(data)
                while rest:
                    rest = rest[os.write(self._descriptor, rest) :]
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        except BrokenPipeError:
            # The supervisor is dead. An exception would not do, since a job could catch it.
            kill_process_tree(os.getpid())
