"""What a supervisor and its worker say to each other: msgpack arrays that start with a kind.

Times are on the monotonic clock, which all processes of a host share.
"""

from __future__ import annotations

import signal
from typing import Any, Final

import msgpack

Message = tuple[Any, ...]

# To the worker's main thread.
#: (kind, start-by time, assignments). The first job always starts; the others only in time.
RUN_PLAIN: Final = 1
#: (kind, start-by time, assignments). All start or none, and `RECEIVED` is sent before that choice.
RUN_ASYNC: Final = 2
QUIT: Final = 3

# To the worker's control thread. All but the first are (kind, ticket).
WIND_UP: Final = 10
CANCEL: Final = 11
ABANDON: Final = 12
SHOW_STACK: Final = 13
CHECKPOINT_STORED: Final = 14

# From the worker. The outcomes come first.
#: (kind, ticket, started, finished, result)
SUCCEEDED: Final = 20
#: (kind, ticket, started, finished, error, delay before a retry or None, note)
FAILED: Final = 21
#: As `FAILED`; the supervisor knows why it was stopped.
INTERRUPTED: Final = 22
#: (kind, ticket). A plain worker has also dropped the jobs behind it.
UNSTARTED: Final = 23
READY: Final = 30
#: (kind, traceback)
CANNOT_START: Final = 31
RECEIVED: Final = 32
#: (kind, ticket, whether the job goes on in a way that only a kill ends). It must not be reused.
TAINTED: Final = 33
#: (kind, ticket, time, level, logger, message)
LOG: Final = 34
#: (kind, ticket, done, total)
PROGRESS: Final = 35
#: (kind, ticket, text)
CHECKPOINT: Final = 36
STACK: Final = 37

#: Raises in the job, and works even when the control thread cannot get the GIL.
INTERRUPT_SIGNAL = signal.SIGUSR1
#: Has faulthandler write the stacks, which needs no GIL at all.
DUMP_SIGNAL = signal.SIGUSR2

READ_SIZE = 2**16


def unpacker() -> msgpack.Unpacker:
    return msgpack.Unpacker(use_list=False, max_buffer_size=0)
