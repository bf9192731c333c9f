"""The hooks that keep a forked child from sharing its parent's database connections.

They are registered on import, not when a database opens, so that they surround the hooks of the
modules that use storage: these run last before a fork, and first after it. Only those of
`inheritance`, which is imported here for that, lie further in.
"""

import os
import weakref

from stoker.storage.dialects.base import Dialect
from stoker.storage.dialects.sqlite import fork_guard, inheritance  # noqa: F401

#: The dialect of each database in this process.
dialects: weakref.WeakSet[Dialect] = weakref.WeakSet()


def _before_fork() -> None:
    fork_guard.pause_other_threads()
    for dialect in list(dialects):
        dialect.before_fork()


def _in_child() -> None:
    fork_guard.resume_other_threads()
    for dialect in list(dialects):
        dialect.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=fork_guard.resume_other_threads,
        after_in_child=_in_child,
    )
