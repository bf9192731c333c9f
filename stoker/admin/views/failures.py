"""Failures grouped by cause."""

from dataclasses import dataclass
from datetime import datetime

from stoker.admin.views.jobs import Listing


@dataclass(frozen=True, slots=True)
class FailureGroup:
    """Failed jobs, or retries, with one cause."""

    listing: Listing
    task: str
    #: The exception's type and the place where it was raised.
    cause: str
    count: int
    first_seen: datetime
    last_seen: datetime
    latest_job_id: int
    latest_message: str
    #: The search that finds exactly these jobs in `listing`.
    query: str
