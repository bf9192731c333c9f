"""The signals that a supervisor sends. Windows lacks them, and `testing` needs `protocol` there."""

import signal

#: Raises `Interrupted` in the job. It works even when the control thread cannot get the GIL.
INTERRUPT = signal.SIGUSR1
#: Makes faulthandler write every thread's stack, which needs no GIL at all.
DUMP = signal.SIGUSR2
