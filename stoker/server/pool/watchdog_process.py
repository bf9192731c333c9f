"""Kills workers when their supervisor cannot. It runs as a bare script, to use little memory.

It reads these lines: "watch PID" for a worker without a concurrency slot, "slot PID" for one with
a slot, "forget PID", and "lease TIME". When that time passes, it prints "killing PID" for each
worker with a slot, and kills it. When its input ends, the supervisor is gone, so it kills them all.
"""

import os
import select
import signal
import time
from contextlib import suppress


def kill(groups: list[int]) -> None:
    """Freeze the groups first, since finding the children that have left them takes a while."""
    send(groups, signal.SIGSTOP)
    try:
        for group in groups:
            from stoker.worker.process_tree import kill_process_tree

            kill_process_tree(group)
    finally:
        send(groups, signal.SIGKILL)


def send(groups: list[int], number: signal.Signals) -> None:
    for group in groups:
        with suppress(OSError):
            os.killpg(group, number)


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    holds_slot: dict[int, bool] = {}
    lease = 0.0
    unread = b""
    while True:
        timeout = max(lease - time.monotonic(), 0) if any(holds_slot.values()) else None
        if not select.select([0], [], [], timeout)[0]:
            holders = [group for group, holds in holds_slot.items() if holds]
            # The report comes first, so that the supervisor never takes a kill for a crash.
            with suppress(OSError):
                os.write(1, b"".join(b"killing %d\n" % group for group in holders))
            kill(holders)
            holds_slot = {group: holds for group, holds in holds_slot.items() if not holds}
            continue
        data = os.read(0, 65536)
        if not data:
            break
        *lines, unread = (unread + data).split(b"\n")
        for command, value in map(bytes.split, lines):
            if command == b"lease":
                lease = float(value)
            elif command == b"forget":
                holds_slot.pop(int(value), None)
            else:
                holds_slot[int(value)] = command == b"slot"
    kill(list(holds_slot))


if __name__ == "__main__":
    main()
