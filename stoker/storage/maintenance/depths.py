"""How the depth of each queue has changed of late. It shows whether the queue is draining."""

from collections.abc import Callable

import sqlalchemy as sa
from pydantic_core import from_json, to_json

from stoker.storage.schema.stats import counts, depths
from stoker.storage.transaction import Transaction
from stoker.values.draining import Sample

_SAMPLES_KEPT = 60
#: Seconds between samples, at least. Each server rolls up once a second.
_INTERVAL = 0.8


def histories(tx: Transaction) -> dict[str, list[Sample]]:
    """For each queue, its latest changes since it was last seen empty, oldest first."""
    return {queue: _load(history) for queue, _, history in tx.fetch(_STORED)}


def begin_sampling(tx: Transaction) -> Callable[[], None]:
    """Request the depths. Call the result after another query, which they then travel with."""
    reply = tx.request(_STORED_AND_CURRENT)

    def store() -> None:
        before = {queue: (depth, history) for queue, depth, history in reply.rows() if history}
        current = [(queue, depth) for queue, depth, history in reply.rows() if not history]
        rows = []
        for queue, depth in current:
            last_depth, history = before.pop(queue, (0, "[]"))
            if depth == last_depth:
                continue
            samples = _load(history)
            # After the clock was set back, samples that lie in the future are of no use.
            if samples and tx.now < samples[-1].at - _INTERVAL:
                samples = []
            if not samples or tx.now >= samples[-1].at + _INTERVAL:
                kept = [*samples, Sample(round(tx.now, 2), depth)][-_SAMPLES_KEPT:]
                rows.append({"queue": queue, "depth": depth, "history": to_json(kept).decode()})
        tx.upsert(depths, rows)
        if before:
            tx.send(sa.delete(depths).where(tx.among(depths.c.queue, list(before))))

    return store


def _load(history: str) -> list[Sample]:
    return list(map(Sample._make, from_json(history)))


_STORED = sa.select(depths)
_CURRENT = (
    sa.select(counts.c.queue, sa.cast(sa.func.sum(counts.c.jobs), sa.BigInteger), sa.null())
    .where(counts.c.batch_id == 0, counts.c.state == "enqueued", counts.c.jobs > 0)
    .group_by(counts.c.queue)
)
_STORED_AND_CURRENT: sa.Executable = sa.union_all(_STORED, _CURRENT)
