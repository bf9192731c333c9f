"""Kills workers when their supervisor cannot. It runs as a bare script, to stay tiny.

It reads lines: "watch PID" and "slot PID" for a worker without and with a concurrency slot,
"forget PID", and "lease TIME", past which other servers may take over those slots.
"""

import os
import select
import signal
import time
from contextlib import suppress


def kill(groups: list[int]) -> None:
    """They are stopped at once, since finding the children that left a group takes a while."""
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
            kill([group for group, holds in holds_slot.items() if holds])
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
