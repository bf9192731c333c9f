"""The producer of `stoker.testing`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from stoker.client import sessions
from stoker.client.producer import Producer
from stoker.client.rollbacks import Rollbacks
from stoker.serialization.job_spec import EncodedArguments, JobSpec
from stoker.settings import Settings
from stoker.storage import sandbox
from stoker.storage.queue.enqueue import Added, add_jobs
from stoker.storage.transaction import Transaction


class SandboxProducer(Producer):
    """It takes a session on any database: jobs are written here, and undone if that rolls back."""

    is_isolated = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._rollbacks = Rollbacks(outlives_connections=True)

    def joined(self, session: Any) -> Any:
        return sessions.current() if session is None else session

    def enqueue(self, job_spec: JobSpec, arguments: EncodedArguments, session: Any) -> Added:
        with self.transaction(session) as tx:
            return add_jobs(tx, job_spec, arguments)

    @contextmanager
    def transaction(self, session: Any) -> Iterator[Transaction]:
        if (session := self.joined(session)) is None:
            with super().transaction(None) as tx:
                yield tx
            return
        # This comes first, as it refuses a session that cannot be used.
        reversals: list[str] = []
        self._rollbacks.watch(session, partial(sandbox.undo, self.database, reversals))
        with super().transaction(None) as tx, sandbox.noting_changes(tx, reversals):
            yield tx

    def _current_connection(self) -> None:
        """Each use of the database asks this first, and so sees no job that was rolled back."""
        self._rollbacks.notice()
