"""Kills workers when their supervisor cannot. It runs as a bare script, to stay tiny.

It reads lines: "watch PID" and "slot PID" for a worker without and with a concurrency slot,
"forget PID", and "lease TIME", past which other servers may take over those slots.
"""

import os
import select
import signal
import time


def kill(group: int) -> None:
    try:  # noqa: SIM105 (contextlib would double this process's imports)
        os.killpg(group, signal.SIGKILL)
    except OSError:
        pass


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    holds_slot: dict[int, bool] = {}
    lease = 0.0
    unread = b""
    while True:
        timeout = max(lease - time.monotonic(), 0) if any(holds_slot.values()) else None
        if not select.select([0], [], [], timeout)[0]:
            for group in [group for group, holds in holds_slot.items() if holds]:
                kill(group)
                del holds_slot[group]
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
    for group in holds_slot:
        kill(group)


if __name__ == "__main__":
    main()
