"""The jobs for which a running job is in `wait()`, so that their diagnoses can say so."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager

from stoker.runtime.context import CurrentJob, running_job
from stoker.settings import Settings

#: A run reports no more jobs than these.
MOST_REPORTED = 10_000
_WORTH_REPORTING_AFTER = 0.5


@contextmanager
def noting(settings: Settings, job_id: int) -> Iterator[None]:
    """Within it, the running job, if there is one, counts as waiting for this job."""
    if not (job := running_job()):
        yield
        return
    # Several threads of one job may get here at once.
    waits, key = vars(job).setdefault("open_waits", {}), object()
    try:
        waits[key] = settings.url, job_id, time.monotonic()
        yield
    finally:
        waits.pop(key, None)


def report(job: CurrentJob, database_url: str) -> str:
    """Its slow waits in this database, or "" for none. The run number shows if they are stale."""
    latest = time.monotonic() - _WORTH_REPORTING_AFTER
    waits = (job.open_waits or {}).copy().values()
    ids = sorted({job_id for url, job_id, since in waits if url == database_url and since < latest})
    return json.dumps([job.run, *ids[:MOST_REPORTED]], separators=(",", ":")) if ids else ""
