"""Failures grouped by cause."""

from dataclasses import dataclass, field
from datetime import datetime

from stoker.admin.views.jobs import Listing


@dataclass(frozen=True, slots=True)
class FailurePart:
    """The jobs of a group whose messages differ only in ids, URLs and other values."""

    #: With those values masked.
    message: str
    count: int
    first_seen: datetime
    last_seen: datetime
    #: The release in which it was first seen, if that is known.
    first_release: str | None
    latest_job_id: int
    #: The search that finds exactly these jobs in the group's `listing`.
    query: str


@dataclass(frozen=True, slots=True)
class OtherFailures:
    """The jobs of a group that are in none of its listed parts."""

    count: int
    query: str
    #: Whether they have only yet to be put in a part, which takes a server a moment.
    pending: bool

    @property
    def label(self) -> str:
        return "Not yet split by message" if self.pending else "Other messages"


@dataclass(frozen=True, slots=True)
class FailureGroup:
    """Failed jobs, or retries, with one cause."""

    listing: Listing
    task: str
    #: The exception's type and the place where it was raised.
    cause: str
    count: int
    #: It stays when the first jobs leave the list.
    first_seen: datetime
    last_seen: datetime
    latest_job_id: int
    latest_message: str
    #: The search that finds exactly these jobs in `listing`.
    query: str
    #: The release in which it was first seen, if that is known.
    first_release: str | None = None
    #: The largest parts. If there are any, their counts and that of `others` add up to `count`.
    parts: list[FailurePart] = field(default_factory=list)
    others: OtherFailures | None = None

    @property
    def is_split(self) -> bool:
        return len(self.parts) > 1 or bool(self.others and not self.others.pending)
