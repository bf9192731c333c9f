"""The supervisor's loop reads the time only through a `Clock`, so that tests can control it."""

from collections.abc import Callable

#: It gives seconds on the scale of `time.monotonic`, which the workers and the watchdog use.
Clock = Callable[[], float]
