"""Failures grouped by cause, and each cause split by message."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from stoker.admin.context import Context, page_size
from stoker.admin.jobs.parts import cause_digest, label, message_digest, update_parts
from stoker.admin.jobs.summaries import listed as listed_rows
from stoker.admin.jobs.summaries import listed_error
from stoker.admin.search.parser import build_query, listing, state_of
from stoker.admin.search.planner import is_in
from stoker.admin.snapshot import Snapshot, take_snapshot
from stoker.admin.views.failures import FailureGroup, FailurePart, OtherFailures
from stoker.admin.views.jobs import Listing
from stoker.errors import ArgumentError, StorageError
from stoker.redaction.job_redactor import JobRedactor
from stoker.storage.maintenance.parts import has_changes
from stoker.storage.maintenance.rollups import Count
from stoker.storage.queries import job_rows, parts, summaries
from stoker.storage.queries.parts import FirstFailure, Lag, Part
from stoker.storage.queries.summaries import Span
from stoker.storage.transaction import Transaction
from stoker.values.states import State
from stoker.values.times import to_datetime

#: A task and a cause.
Group = tuple[str, str]
#: A group, or the key of a part.
_Key = Group | str

MAX_PARTS = 8
_CATCH_UP_SECONDS = 10


def groups(context: Context, state: str, limit: int, catch_up: bool) -> list[FailureGroup]:
    opened = listing(state)
    if opened not in (Listing.FAILED, Listing.RETRIES):
        raise ArgumentError(f"Failures are grouped in failed and in retries, not in {opened}.")
    if catch_up:
        _catch_up(context)
    with take_snapshot(context) as snapshot:
        sizes = by_cause(snapshot.counts, opened)
        if not (spans := largest(snapshot.tx, sizes, opened, page_size(limit))):
            return []
        reader = _Reader(snapshot, opened, spans)
    return [found for group in spans if (found := reader.group(group, sizes[group]))]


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


def _catch_up(context: Context) -> None:
    with take_snapshot(context) as snapshot:
        if not has_changes(snapshot.tx) or snapshot.alive:
            return
    step = partial(update_parts, settings=context.settings)
    deadline = time.monotonic() + _CATCH_UP_SECONDS
    with suppress(StorageError):  # Someone who may only read still gets the causes.
        while context.database.write_with_retry(step) and time.monotonic() < deadline:
            pass


class _Reader:
    """It reads the details of all the groups at once, so that round trips do not grow with them."""

    def __init__(self, snapshot: Snapshot, opened: Listing, spans: dict[Group, Span]) -> None:
        tx, state = snapshot.tx, state_of(opened)
        self._opened, self._redactor = opened, snapshot.redactor
        lag = parts.lag(tx)
        self._is_up_to_date = lag is not None and not lag.has_backlog
        self._parts = _largest_parts(tx, state, list(spans), lag) if lag else {}
        listed = {
            part.part: group for group, own in self._parts.items() for part in _worth_listing(own)
        }
        part_spans = parts.spans(tx, state, list(listed))
        self._spans: dict[_Key, Span] = dict([*spans.items(), *part_spans.items()])
        if opened == Listing.RETRIES:
            self._use_times_of_failure(tx)
        rows = listed_rows(snapshot, list({span.last_id for span in self._spans.values()}))
        by_id = {row.id: row for row in rows if row.error_type}
        self._latest = {key: by_id.get(span.last_id) for key, span in self._spans.items()}
        self._labels = {
            key: label(self._redactor, row.args, row.error_message)
            for key, row in self._latest.items()
            if row
        }
        digests: list[str] = []
        for group in spans:
            digests += cause_digest(*group), *self._message_digests(group, group)
        for key, group in listed.items():
            digests += self._message_digests(key, group)
        self._firsts = parts.first_seen(tx, digests)

    def group(self, group: Group, size: int) -> FailureGroup | None:
        if not (row := self._latest[group]):
            return None
        (task, cause), span = group, self._spans[group]
        query = build_query(task=task, cause=cause)
        known = self._parts.get(group, [])
        own = [part for part in _worth_listing(known) if part.part in self._labels]
        digests = [cause_digest(*group), *self._message_digests(group, group)]
        for part in own:
            digests += self._message_digests(part.part, group)
        # On PostgreSQL, maintenance can commit between the statements that read the two counts.
        rest = size - sum(part.jobs for part in own)
        own = own if rest >= 0 else []
        keys = ",".join(part.part for part in own)
        pending = len(known) <= MAX_PARTS or not self._is_up_to_date
        others = OtherFailures(rest, f"{query} except:{keys}", pending)
        first = self._first(digests, span)
        error = listed_error(JobRedactor(self._redactor, row.args), row)
        return FailureGroup(
            listing=self._opened,
            task=task,
            cause=cause,
            count=size,
            first_seen=to_datetime(first.at),
            last_seen=to_datetime(span.last_at),
            latest_job_id=row.id,
            latest_message=error.message if error else "",
            query=query,
            first_release=first.release,
            parts=[self._part(part, group, query) for part in own],
            others=others if own and rest else None,
        )

    def _part(self, part: Part, group: Group, query: str) -> FailurePart:
        span = self._spans[part.part]
        first = self._first(self._message_digests(part.part, group), span)
        return FailurePart(
            message=self._labels[part.part],
            count=part.jobs,
            first_seen=to_datetime(first.at),
            last_seen=to_datetime(span.last_at),
            first_release=first.release,
            latest_job_id=span.last_id,
            query=f"{query} part:{part.part}",
        )

    def _message_digests(self, key: _Key, group: Group) -> list[str]:
        """Those of the latest job's message, with its cause and with only its error's type."""
        if not (row := self._latest.get(key)):
            return []
        task, cause = group
        return [
            message_digest(task, each, self._labels[key]) for each in (cause, row.error_type or "")
        ]

    def _first(self, digests: list[str], span: Span) -> FirstFailure:
        """The earliest failure on record. Its release is unknown if a listed job is older still."""
        known = [self._firsts[digest] for digest in digests if digest in self._firsts]
        first = min([*known, FirstFailure(span.first_at, None)], key=lambda each: each.at)
        return first if self._is_up_to_date else first._replace(release=None)

    def _use_times_of_failure(self, tx: Transaction) -> None:
        """Replace the due times of retries with the times of failure from their histories."""
        ends = {key: (span.first_id, span.last_id) for key, span in self._spans.items()}
        times = job_rows.failure_times(tx, [end for pair in ends.values() for end in pair])
        for key, pair in ends.items():
            seen = [times.get(end, [tx.now])[-1] for end in pair]
            self._spans[key] = Span(min(seen), max(seen), *pair)


def _largest_parts(
    tx: Transaction, state: State, wanted: list[Group], lag: Lag
) -> dict[Group, list[Part]]:
    found: dict[Group, list[Part]] = defaultdict(list)
    for part in parts.largest(tx, state, wanted, MAX_PARTS + 1):
        found[part.task, part.cause].append(part._replace(jobs=lag.jobs_in(part)))
    return found


def _worth_listing(own: list[Part]) -> list[Part]:
    # Among many messages, a few that occur once would tell nothing about the rest.
    fewest = 2 if len(own) > MAX_PARTS else 1
    own = sorted(own, key=lambda part: (-part.jobs, part.part))
    return [part for part in own[:MAX_PARTS] if part.jobs >= fewest]
