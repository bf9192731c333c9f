"""Jobs that are created together, and watched as one."""

import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from stoker.client.client import Client
from stoker.client.rollbacks import Rollbacks
from stoker.client.sessions import is_django
from stoker.errors import ArgumentError
from stoker.serialization.job_spec import EncodedArguments, JobSpec, Parents
from stoker.values.text import checked_name

if TYPE_CHECKING:
    from stoker.storage.transaction import Transaction

Reserved = TypeVar("Reserved")

_MOST_SPARE_IDS = 10_000
#: Outermost first. The list is global, because a script that is also imported has two apps.
_open_batches: list["Batch"] = []


class Batch:
    """Jobs get their ids as they join, but are written only when the block ends without an error.

    That way no transaction stays open, and no lock is held, while the caller's code runs.
    """

    def __init__(self, app: Client, name: str, session: Any = None) -> None:
        self.app = app
        self.name = checked_name(name, "A batch's name")
        self.session = session
        #: Each is called once its jobs are written.
        self.after_write: list[Callable[[], None]] = []
        self._id: int | None = None
        self._rolled_back = threading.Event()
        self._rollbacks = Rollbacks()
        self._spare_ids: list[int] = []
        self._job_ids: set[int] = set()
        #: Its jobs that wait for the batch itself, directly or through other jobs.
        self._dependents: set[int] = set()
        # Never hold it during a query: with an async session, a query yields to the event loop.
        self._lock = threading.Lock()
        self._pending: dict[JobSpec, list[EncodedArguments]] = defaultdict(list)

    @property
    def id(self) -> int:
        if self._id is None:
            raise ArgumentError("A batch is opened with `with app.batch(name) as batch:`.")
        return self._id

    def __enter__(self) -> Self:
        self._open(self.session)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._close()
        if error_type is None:
            self._write(self.session)

    async def __aenter__(self) -> Self:
        await self.app.producer.run_async(self.session, self._open)
        return self

    async def __aexit__(self, error_type: object, *_: object) -> None:
        self._close()
        if error_type is None:
            await self.app.producer.run_async(self.session, self._write)

    @staticmethod
    def open_batch_of(app: Client, parents: Parents) -> "Batch | None":
        """The open batch that is one of these parents, or that has yet to write one of them."""
        for batch in list(_open_batches):
            holds = batch.id in parents.batches or not batch._job_ids.isdisjoint(parents.jobs)
            if holds and batch.app.shares_database_with(app):
                return batch
        return None

    def add(
        self, app: Client, job_spec: JobSpec, arguments: EncodedArguments, session: Any
    ) -> list[int]:
        self._check_open()
        if not self.app.shares_database_with(app):
            raise ArgumentError(f"batch= got {self!r}, which is in another database.")
        if session is not None and self.session is None:
            raise ArgumentError("Give session= to app.batch(), which writes all of its jobs.")
        if job_spec.unique_key is not None:
            raise ArgumentError(
                "A job written with a batch cannot be unique: its id is given first."
            )
        after = job_spec.after
        waits_for_batch = after and (
            self.id in after.batches or not self._dependents.isdisjoint(after.jobs)
        )
        if waits_for_batch and job_spec.batch_id:
            raise ArgumentError(
                "A job cannot wait for the batch that it belongs to, nor for a job that does."
            )
        holder = after and self.open_batch_of(app, after)
        if holder and holder.id < self.id:
            raise ArgumentError(
                f"The batch {self.name} would be written before {holder.name}, which this job "
                f"waits for. Open it after the block of {holder.name} has ended."
            )
        ids = self._take_ids(len(arguments.args), self.session if session is None else session)
        with self._lock:
            self._check_open()
            self._job_ids.update(ids)
            self._dependents.update(ids if waits_for_batch else ())
            self._pending[job_spec].append(replace(arguments, ids=ids))
        return ids

    def _check_open(self) -> None:
        if self not in _open_batches:
            raise ArgumentError(f"Jobs join the batch {self.name} only inside its `with` block.")

    def _close(self) -> None:
        with self._lock:
            _open_batches.remove(self)

    def _open(self, session: Any) -> None:
        from stoker.storage.queue import batches

        if self._id is not None:
            raise ArgumentError(f"The batch {self.name} has been used. Open a new one.")
        self._id = self._reserve(session, batches.reserve_batch_id)
        _open_batches.append(self)

    def _take_ids(self, count: int, session: Any) -> list[int]:
        from stoker.storage.queue import batches

        with self._lock:
            ids = [self._spare_ids.pop() for _ in range(min(count, len(self._spare_ids)))]
        if not (short := count - len(ids)):
            # It may be in a savepoint by now, which only Django tells without a query.
            if session is None or is_django(session):
                self._watch(session)
        else:
            # Reserve as many again as it has, so that a large batch needs few round trips.
            spare = min(len(self._job_ids), _MOST_SPARE_IDS)
            reserved = self._reserve(session, partial(batches.reserve_job_ids, count=short + spare))
            ids += reserved[:short]
            with self._lock:
                self._spare_ids[:0] = reversed(reserved[short:])
        return ids

    def _reserve(self, session: Any, reserve: Callable[["Transaction"], Reserved]) -> Reserved:
        reserved = self.app.producer.write(session, reserve)
        self._watch(session)
        return reserved

    def _watch(self, session: Any) -> None:
        # A rollback may release the reserved ids, and undoes the rows that the jobs are about.
        if (session := self.app.producer.joined(session)) is not None:
            self._rollbacks.watch(session, self._rolled_back.set)

    def _write(self, session: Any) -> None:
        from stoker.storage.queue import batches, enqueue

        self._rollbacks.notice()
        if self._rolled_back.is_set():
            raise ArgumentError(
                f"A transaction of the batch {self.name} was rolled back inside its block, "
                "so none of its jobs is written."
            )
        # The dict keeps the order of first use, so parents are written before their children.
        groups = [(job_spec, _concatenate(parts)) for job_spec, parts in self._pending.items()]
        size = sum(len(arguments.args) for job_spec, arguments in groups if job_spec.batch_id)
        new_jobs = enqueue.NewJobs(groups)

        def write(tx: "Transaction") -> None:
            batches.create(tx, self.id, self.name, size)
            new_jobs.add(tx)

        self.app.producer.write(session, write)
        self._pending.clear()
        self._job_ids.clear()
        callbacks, self.after_write = self.after_write, []
        for callback in callbacks:
            callback()

    def __repr__(self) -> str:
        return f"<Batch {self._id} {self.name}>"


def _concatenate(parts: list[EncodedArguments]) -> EncodedArguments:
    if len(parts) == 1:
        return parts[0]
    metas = [text for part in parts for text in part.metas or [None] * len(part.args)]
    return EncodedArguments(
        [text for part in parts for text in part.args],
        [key for part in parts for key in part.limit_keys or ()] or None,
        [job_id for part in parts for job_id in part.ids or ()],
        parts[0].redactor,
        [key for part in parts for key in part.fair_keys or ()] or None,
        metas if any(metas) else None,
        parts[0].key_version if len({part.key_version for part in parts}) == 1 else None,
    )
