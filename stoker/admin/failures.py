"""Failures grouped by cause."""

from __future__ import annotations

from collections import Counter

from stoker.admin.context import Context, page_size
from stoker.admin.planning import is_in, state_of
from stoker.admin.query import listing, spell
from stoker.admin.showing import listed_error
from stoker.admin.situation import Situation, looking
from stoker.admin.views.jobs import FailureGroup, Listing
from stoker.errors import ArgumentError
from stoker.storage import job_rows, surveys
from stoker.values.times import moment


def groups(context: Context, state: str, limit: int) -> list[FailureGroup]:
    opened = listing(state)
    if opened not in (Listing.FAILED, Listing.RETRIES):
        raise ArgumentError(f"Failures are grouped in failed and in retries, not in {opened}.")
    with looking(context) as situation:
        return largest(situation, opened, page_size(limit))


def largest(situation: Situation, opened: Listing, limit: int) -> list[FailureGroup]:
    sizes: Counter[tuple[str, str]] = Counter()
    for count in sorted(situation.counts):
        if count.cause and is_in(count, opened):
            sizes[count.task, count.cause] += count.jobs
    chosen = [group for group, _ in sizes.most_common(limit)]
    tx = situation.tx
    spans = surveys.failure_spans(tx, state_of(opened), chosen)
    if opened == Listing.RETRIES:
        # Retries are listed by when they are due, so their histories must tell when they failed.
        ends = [end for span in spans.values() for end in (span.first_id, span.last_id)]
        times = job_rows.failure_times(tx, ends)
        for group, span in spans.items():
            seen = [at for end in (span.first_id, span.last_id) for at in times.get(end, [tx.now])]
            spans[group] = span._replace(first_at=min(seen), last_at=max(seen))
    latest = {row.id: row for row in job_rows.listed(tx, [span.last_id for span in spans.values()])}
    found = []
    for task, cause in chosen:
        if (task, cause) in spans and (row := latest.get(spans[task, cause].last_id)):
            span = spans[task, cause]
            error = listed_error(situation, row)
            found.append(
                FailureGroup(
                    listing=opened,
                    task=task,
                    cause=cause,
                    count=sizes[task, cause],
                    first_seen=moment(span.first_at),
                    last_seen=moment(span.last_at),
                    latest_job_id=row.id,
                    latest_message=error.message if error else "",
                    query=spell(task=task, cause=cause),
                )
            )
    return found
