"""Failures grouped by cause."""

from collections import Counter
from collections.abc import Iterable

from stoker.admin.context import Context, page_size
from stoker.admin.jobs.summaries import listed_error
from stoker.admin.search.parser import build_query, listing
from stoker.admin.search.planner import is_in, state_of
from stoker.admin.snapshot import take_snapshot
from stoker.admin.views.failures import FailureGroup
from stoker.admin.views.jobs import Listing
from stoker.errors import ArgumentError
from stoker.redaction.job_redactor import JobRedactor
from stoker.storage.maintenance.rollups import Count
from stoker.storage.queries import job_rows, summaries
from stoker.storage.queries.summaries import Span
from stoker.storage.transaction import Transaction
from stoker.values.times import to_datetime

#: A task and a cause.
Group = tuple[str, str]


def groups(context: Context, state: str, limit: int) -> list[FailureGroup]:
    opened = listing(state)
    if opened not in (Listing.FAILED, Listing.RETRIES):
        raise ArgumentError(f"Failures are grouped in failed and in retries, not in {opened}.")
    with take_snapshot(context) as snapshot:
        tx, sizes = snapshot.tx, by_cause(snapshot.counts, opened)
        spans = largest(tx, sizes, opened, page_size(limit))
        if opened == Listing.RETRIES:
            spans = _by_time_of_failure(tx, spans)
        latest = {row.id: row for row in job_rows.listed(tx, [s.last_id for s in spans.values()])}
        redactor = snapshot.redactor
    found = []
    for (task, cause), span in spans.items():
        if row := latest.get(span.last_id):
            error = listed_error(JobRedactor(redactor, row.args), row)
            found.append(
                FailureGroup(
                    listing=opened,
                    task=task,
                    cause=cause,
                    count=sizes[task, cause],
                    first_seen=to_datetime(span.first_at),
                    last_seen=to_datetime(span.last_at),
                    latest_job_id=row.id,
                    latest_message=error.message if error else "",
                    query=build_query(task=task, cause=cause),
                )
            )
    return found


def by_cause(counts: Iterable[Count], opened: Listing) -> Counter[Group]:
    sizes: Counter[Group] = Counter()
    for count in sorted(counts):
        if count.cause and is_in(count, opened):
            sizes[count.task, count.cause] += count.jobs
    return sizes


def largest(
    tx: Transaction, sizes: Counter[Group], opened: Listing, limit: int
) -> dict[Group, Span]:
    chosen = [group for group, _ in sizes.most_common(limit)]
    spans = summaries.failure_spans(tx, state_of(opened), chosen)
    return {group: spans[group] for group in chosen if group in spans}


def _by_time_of_failure(tx: Transaction, spans: dict[Group, Span]) -> dict[Group, Span]:
    """Replace the due times of retries with the times of failure from their histories."""
    ends = {group: (span.first_id, span.last_id) for group, span in spans.items()}
    times = job_rows.failure_times(tx, [end for pair in ends.values() for end in pair])
    found = {}
    for group, span in spans.items():
        seen = [at for end in ends[group] for at in times.get(end, [tx.now])]
        found[group] = span._replace(first_at=min(seen), last_at=max(seen))
    return found
