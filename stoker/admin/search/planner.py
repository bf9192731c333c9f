"""Turning a search into a plan: which index to scan, and what to check in each row."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from stoker.admin.search import matcher
from stoker.admin.search.names import matching_names
from stoker.admin.search.parser import (
    Query,
    did_you_mean,
    fold,
    listing,
    parse_id,
    quoted,
    state_of,
)
from stoker.admin.snapshot import Snapshot
from stoker.admin.views.jobs import Listing
from stoker.storage.maintenance import rollups
from stoker.storage.maintenance.rollups import Count
from stoker.storage.queries import parts, relatives
from stoker.storage.queries.job_search import AccessPath, Filter, Index, IndexScan, Key, Order
from stoker.storage.queries.names import schedule_names, server_names
from stoker.storage.queue import lanes
from stoker.values.states import State


@dataclass(frozen=True, slots=True)
class Plan:
    query: Query
    listing: Listing
    #: The states that a match may be in.
    states: frozenset[State]
    #: None when nothing can match.
    index_scan: IndexScan | None = None
    #: The range to scan: it starts behind the key `after`, and ends at the key `last`.
    after: Key | None = None
    last: Key | None = None
    total: int | None = 0
    note: str = ""

    @property
    def sort(self) -> str:
        """What the matches are ordered by: id, time or turn. A minus sign means descending."""
        if self.index_scan is None:
            return ""
        path = self.index_scan.path
        column = {"listed_at": "time", "rank": "turn"}.get(path.index.order[0], "id")
        return f"-{column}" if path.descending else column


def plan(snapshot: Snapshot, state: str | None, query: Query, order: Order | None = None) -> Plan:
    opened = listing(state)
    lists = common_lists(opened, query.listings)
    note = "" if lists else f"This looks only at {opened} jobs, which state: leaves out."
    shown = next(iter(lists)) if len(lists) == 1 else opened
    if query.names.keys() & {"cause", "part"}:
        # A job keeps its cause while it is tried again and once deleted, but is in no group then.
        lists &= {Listing.FAILED, Listing.SCHEDULED, Listing.RETRIES}
    if "waits" in query.names:
        lists &= {Listing.SCHEDULED, Listing.AWAITING}
    states = frozenset(map(state_of, lists))

    counts = [count for count in snapshot.counts if any(is_in(count, each) for each in lists)]
    among: dict[str, list[Any]] = {}
    for name in ("queue", "task", "cause"):
        if name in query.names:
            known = {getattr(count, name) for count in snapshot.counts}
            among[name] = matching_names(known, query.names[name])
            for typed in query.names[name]:
                if not matching_names(known, [typed]):
                    note = f"No job has the {name} {typed}.{_meant(typed, known - {''})}"
            counts = [count for count in counts if getattr(count, name) in among[name]]
    for name, find in (("server", server_names), ("schedule", schedule_names)):
        if name in query.names:
            among[f"{name}_id"] = _ids(snapshot, find, query.names[name])
    if query.batches:
        among["batch_id"] = query.batches
    for relation, vertices in query.relatives.items():
        linked = relatives.linked_jobs(snapshot.tx, vertices, relation)
        if len(linked) >= relatives.MOST_LISTED:
            note = f"This looks only at {relatives.MOST_LISTED:,} of the {relation}."
        if not (ids := linked.intersection(query.ids or linked)):
            return Plan(query, shown, states, note=note)
        query = replace(query, ids=sorted(ids))
    empty = Plan(query, shown, states, note=note)
    if not counts or not all(among.values()):
        return empty

    wanted = Filter(
        among=among,
        parts=query.names.get("part", ()),
        except_parts=query.names.get("except", ()),
        states=sorted(states) if len(states) < len(State) else (),
        retries_only=Listing.RETRIES in lists,
        waits=query.names.get("waits", ()),
        since=query.since,
        until=query.until,
        text_filters=matcher.text_filters(query, {count.task for count in counts}),
    )
    counted = among.keys() <= {"queue", "task", "cause"} and not (query.ids or wanted.text_filters)
    counted = counted and not wanted.waits
    timed = query.since is not None or query.until is not None
    total = sum(count.jobs for count in counts) if counted and not timed else None
    if wanted.parts or wanted.except_parts:
        wanted, total = _within_parts(snapshot, wanted, counts, total)
        if "part" in query.names and not wanted.parts:
            return empty
    path, wanted = _access_path(snapshot, query, shown, counts, wanted)
    path = replace(path, order=order)
    if path.index.divided_by and not path.parts:
        return empty
    after = last = None
    if path.index.order[0] == "listed_at":
        after, last = _time_range(path, query)
        wanted = replace(wanted, since=None, until=None)
    index_scan = IndexScan(snapshot.tx.dialect, path, wanted)
    if path.index is Index.BATCH and not index_scan.is_selective:
        sizes = rollups.batch_counts(snapshot.tx, query.batches)
        total = sum(sizes[batch_id][State(each)] for batch_id, each in path.parts)
    return replace(empty, index_scan=index_scan, after=after, last=last, total=total)


def is_in(count: Count, each: Listing) -> bool:
    return count.state == state_of(each) and (each != Listing.RETRIES or bool(count.cause))


def common_lists(opened: Listing, asked: list[Listing]) -> set[Listing]:
    """The lists that are part of the open list and also of one that state: asks for."""

    def within(lists: Iterable[Listing]) -> set[Listing]:
        inner = set(Listing) - {Listing.ALL} if Listing.ALL in lists else set(lists)
        return inner | {Listing.RETRIES} if Listing.SCHEDULED in inner else inner

    both = within([opened]) & within(asked or [Listing.ALL])
    return both - {Listing.RETRIES} if Listing.SCHEDULED in both else both


def _meant(typed: str, known: set[str]) -> str:
    """A name that contains what was typed is a better guess than one that resembles it."""
    longer = min((name for name in known if fold(typed) in fold(name)), default=None)
    return f" Did you mean {quoted(longer)}?" if longer else did_you_mean(typed, known)


def _ids(snapshot: Snapshot, find: Callable[..., Mapping[int, str]], typed: list[str]) -> list[int]:
    """Find servers or schedules by name, or else by id. A host finds every host:pid on it."""
    ids: set[int] = set()
    for text in typed:
        names = find(snapshot.tx, text).items()
        same = [each for each, name in names if fold(name) == fold(text)]
        same = same or [each for each, name in names if fold(name).startswith(f"{fold(text)}:")]
        ids.update(same or filter(None, [parse_id(text)]))
    return sorted(ids)


def _within_parts(
    snapshot: Snapshot, wanted: Filter, counts: list[Count], total: int | None
) -> tuple[Filter, int | None]:
    """Drop the parts that cannot hold a match, and correct the total for the others."""
    groups = {(count.state, count.task, count.cause) for count in counts}
    stored = parts.by_key(snapshot.tx, [*wanted.parts, *wanted.except_parts])
    stored = [part for part in stored if (part.state, part.task, part.cause) in groups]
    kept = [part for part in stored if part.part not in wanted.except_parts]
    # Parts are not counted by queue.
    if total is None or "queue" in wanted.among or not (lag := parts.lag(snapshot.tx)):
        total = None
    elif wanted.parts:
        total = sum(map(lag.jobs_in, kept))
    else:
        total = max(total - sum(map(lag.jobs_in, stored)), 0)
    return replace(wanted, parts=sorted({part.part for part in kept})), total


def _access_path(
    snapshot: Snapshot, query: Query, shown: Listing, counts: list[Count], wanted: Filter
) -> tuple[AccessPath, Filter]:
    """The index to scan, and what is left to check in each row."""

    def without(*names: str) -> Filter:
        among = {name: values for name, values in wanted.among.items() if name not in names}
        return replace(wanted, among=among)

    if query.ids:
        return AccessPath(Index.GIVEN, parts=[(each,) for each in set(query.ids)]), wanted
    if query.batches:
        slices = [
            (batch, state) for batch in set(query.batches) for state in wanted.states or State
        ]
        return AccessPath(Index.BATCH, parts=slices), replace(without("batch_id"), states=())
    if shown == Listing.ALL or len(wanted.states) != 1:
        return AccessPath(Index.ID), wanted
    state = state_of(shown)
    wanted = replace(wanted, states=(), retries_only=False)
    if state == State.ENQUEUED:
        wanted_lanes = {(count.queue, count.task) for count in counts}
        heads = [lane for lane in lanes.heads(snapshot.tx) if lane[:2] in wanted_lanes]
        return AccessPath(Index.LANES, state, heads), without("queue", "task")
    if wanted.parts:
        keys = [(key,) for key in wanted.parts]
        return AccessPath(Index.PARTS, state, keys), replace(without("task", "cause"), parts=())
    grouped = shown in (Listing.FAILED, Listing.RETRIES) and all(count.cause for count in counts)
    if grouped and wanted.among.keys() & {"task", "cause"}:
        causes = list({(count.task, count.cause) for count in counts})
        return AccessPath(Index.CAUSES, state, causes), without("task", "cause")
    return AccessPath(Index.RETRYING if shown == Listing.RETRIES else Index.STATE, state), wanted


def _time_range(path: AccessPath, query: Query) -> tuple[Key | None, Key | None]:
    early, late = (None if at is None else (at, 0) for at in (query.since, query.until))
    return (late, early) if path.descending else (early, late)
