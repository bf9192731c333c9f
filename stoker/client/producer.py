"""Storing an app's new jobs, and reading their states."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from stoker.client import sessions
from stoker.client.waiting import Poller
from stoker.errors import StokerError
from stoker.redaction.redactor import DEFAULT_SECRET_NAMES
from stoker.runtime import context
from stoker.serialization.job_spec import EncodedArguments, JobSpec
from stoker.settings import Settings, warn_of_default_database
from stoker.values.urls import SQLITE

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from stoker.storage.database import Database
    from stoker.storage.queries.job_rows import Status
    from stoker.storage.queue.enqueue import Added
    from stoker.storage.transaction import Transaction

Result = TypeVar("Result")

#: The most connections to PostgreSQL that a process opens. A worker for plain jobs has one.
_APP_CONNECTIONS, _SHARED_WORKER_CONNECTIONS = 10, 4
#: In seconds. Jobs that wait for other jobs must not keep the connections that those need.
_WORKER_CONNECTION_LIFETIME = 10.0
#: In seconds. A task's name can pass to another app while a web process lives on.
_NAME_CHECK_INTERVAL = 1.0


class Producer:
    """Stores new jobs. It imports storage on first use, as most workers never need SQLAlchemy."""

    #: Whether the app is inside `stoker.testing.isolated`.
    is_isolated = False

    def __init__(self, settings: Settings, *, is_default: bool = False) -> None:
        self.poller = Poller(self._statuses)
        self._settings = settings
        self._was_closed = False
        self.follow(settings, is_default=is_default)

    def follow(self, settings: Settings, *, is_default: bool) -> None:
        """`is_default` says that nobody chose the database."""
        before, self._settings = self._settings, settings
        if (before.url, before.auto_migrate) != (settings.url, settings.auto_migrate):
            self.close()
            vars(self).pop("database", None)
            self._was_closed = False
        self._is_default = is_default
        if settings.url.startswith(SQLITE) and not is_default:
            from stoker.storage.dialects.sqlite import wal_bug

            # A process that never enqueues may still write to the file.
            wal_bug.guard(Path(settings.url.removeprefix(SQLITE)))
        self.redactor = settings.redactor
        #: An app with no name may be the web process of any app, so it cannot be told apart.
        self.checks_task_names = settings.name != "default" and not self.is_isolated
        self._checked_until: dict[str, float] = {}
        #: Whether every reader of the database knows which names this app hides.
        self._names_are_shared = settings.secret_names == DEFAULT_SECRET_NAMES

    @property
    def is_in_use(self) -> bool:
        return "database" in vars(self) and not self._was_closed

    def warn_if_default(self) -> None:
        if self._is_default:
            self._is_default = False
            warn_of_default_database(self._settings.url)

    @cached_property
    def database(self) -> Database:
        # An interrupt during the imports would leave SQLAlchemy broken for the job's neighbours.
        with job.shield() if (job := _threaded_job()) else nullcontext():
            return self._open()

    def _open(self) -> Database:
        from stoker.storage.database import Database
        from stoker.storage.dialects.base import PoolLimits

        self.warn_if_default()
        pool = PoolLimits(size=_APP_CONNECTIONS)
        if context.process.is_worker:
            # A job waits for a connection for as long as it takes, or until it is stopped.
            pool = PoolLimits(size=1, patience=math.inf, lifetime=_WORKER_CONNECTION_LIFETIME)
        database = Database(self._settings.url, migrate=self._settings.auto_migrate, pool=pool)
        database.callers.find_current = self._current_connection
        # Threads may get here together, and must end up with one pool.
        opened: Database = vars(self).setdefault("database", database)
        return opened

    def joined(self, session: Any) -> Any:
        """The given session, or else that of a framework's transaction on the jobs' database."""
        return (
            sessions.current() if session is None and self.database.callers.current() else session
        )

    def _current_connection(self) -> Connection | None:
        session = sessions.current()
        is_usable = session is not None and sessions.can_hold_jobs(session)
        return sessions.connection_of(session) if is_usable else None

    def check_task_name(self, task: str, session: Any) -> None:
        """Refuse one of the app's own tasks if its name belongs to another app."""
        if time.monotonic() > self._checked_until.get(task, 0.0):
            from stoker.storage.task_names import take_before_enqueue

            with self._beside_other_threads():
                database, callers = self.database, self._prepare_to_write(session)
                database.reconnecting(take_before_enqueue, database, self._settings, task, callers)
            self._checked_until[task] = time.monotonic() + _NAME_CHECK_INTERVAL

    def enqueue(self, job_spec: JobSpec, arguments: EncodedArguments, session: Any) -> Added:
        with self._beside_other_threads():
            connection = self._prepare_to_write(session)
            database, enqueue = self.database, self._storage.enqueue
            added: Added = database.reconnecting(enqueue, database, job_spec, arguments, connection)
            return added

    def write(self, session: Any, work: Callable[[Transaction], Result]) -> Result:
        def write() -> Result:
            with self.transaction(session) as tx:
                return work(tx)

        with self._beside_other_threads():
            return self.database.reconnecting(write)

    def read(self, work: Callable[[Transaction], Result]) -> Result:
        return self.database.read_with_retry(work, fixed_plans=True)

    def transaction(self, session: Any) -> AbstractContextManager[Transaction]:
        return self.database.write(self._prepare_to_write(session))

    def _beside_other_threads(self) -> AbstractContextManager[None]:
        """An interrupt during a threaded job's write could leave its neighbours a lock held."""
        if not (job := _threaded_job()):
            return nullcontext()
        self.database.pool.size = _SHARED_WORKER_CONNECTIONS
        return job.shield()

    def _prepare_to_write(self, session: Any) -> Connection | None:
        """Return the connection of the transaction that the write joins."""
        _refuse_at_import()
        if session is not None:
            connection: Connection | None = sessions.connection_of(session)
        else:
            connection = self.database.callers.current() if sessions.framework else None
        if not self._names_are_shared:
            from stoker.storage.secret_names import add_before_enqueue

            is_stored = add_before_enqueue(self.database, self._settings, connection)
            self._names_are_shared = is_stored and not self.database.callers.holding_lock()
        return connection

    async def run_async(self, session: Any, work: Callable[[Any], Result]) -> Result:
        """Call `work` with the synchronous form of the session, without blocking the event loop."""
        if context.process.is_worker and context.process.job is None:
            self.database.pool.size = _SHARED_WORKER_CONNECTIONS
        if hasattr(session, "session_factory"):
            # In another thread, a scoped session would open a new session that nobody commits.
            session = session()
        # `run_sync` works on the loop's thread, which must not wait for an upgrade. On SQLite the
        # upgrade may need the caller's own write lock, so there it is left to `work`.
        if hasattr(session, "run_sync") and not (
            self.database.is_prepared or self.database.dialect.single_writer
        ):
            await asyncio.to_thread(self.database.prepare)
        return await sessions.run_async(session, work)

    def state(self, job_id: int) -> str | None:
        from stoker.storage.queries import job_rows

        found = self.read(partial(job_rows.states_and_runs, ids=[job_id]))
        return found[job_id][0] if found else None

    @staticmethod
    def transaction_depth() -> int:
        """How many of a framework's transactions and savepoints the caller is in."""
        return sessions.framework.depth() if sessions.framework else 0

    def holds_write_lock(self) -> bool:
        """Whether the caller is in a transaction that keeps servers from writing."""
        return sessions.current() is not None and self.database.callers.holding_lock() is not None

    def check_can_wait(self, job_id: int) -> None:
        """Refuse a wait that could end only after the caller's own transaction."""
        if self.database.callers.hold_back(job_id):
            reason = (
                "SQLite lets no server write until then"
                if self.database.dialect.single_writer
                else "that transaction has enqueued or changed it"
            )
            raise StokerError(
                f"Job {job_id} cannot finish before your open transaction is committed, because "
                f"{reason}. Wait for it after the atomic() block, or in transaction.on_commit()."
            )

    def _statuses(self, ids: Sequence[int]) -> dict[int, Status]:
        from stoker.storage.queries import job_rows

        # Under REPEATABLE READ, the caller's transaction would never see the job finish.
        with self.database.callers.left_out():
            return self.read(partial(job_rows.statuses, ids=ids))

    def close(self) -> None:
        if "database" in vars(self):
            self._was_closed = True
            self.database.close()

    @cached_property
    def _storage(self) -> Any:
        # Cached, because an import statement would add to the cost of every enqueue.
        from stoker.storage.queue import enqueue

        return enqueue


def _threaded_job() -> context.CurrentJob | None:
    job = context.running.get()
    return job if job and job.is_threaded else None


def _refuse_at_import() -> None:
    if context.process.loading_app:
        raise StokerError(
            "A job was enqueued while its module was being imported, which every server and "
            'worker would repeat. Move the call under `if __name__ == "__main__":`.'
        )
