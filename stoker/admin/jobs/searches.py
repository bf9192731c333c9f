"""From a typed search to its plan. A number in it may be both a job's id and text."""

from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from stoker.admin.jobs.parts import label
from stoker.admin.jobs.summaries import listed
from stoker.admin.search.parser import Query, parse
from stoker.admin.search.planner import Plan, plan
from stoker.admin.search.scanner import Scan
from stoker.admin.snapshot import Snapshot
from stoker.errors import ArgumentError
from stoker.storage.queries import parts, summaries
from stoker.storage.queries.job_search import Order

_ORDERS: dict[str, Order | None] = {"": None, "asc": "asc", "desc": "desc"}


class Prepared(NamedTuple):
    plan: Plan
    #: The job whose id is the search's number, if it matches. It comes before the plan's matches.
    by_id: list[int]


def prepare(snapshot: Snapshot, state: str | None, text: str, order: str | None) -> Prepared:
    if (direction := str(order or "").strip().lower()) not in _ORDERS:
        raise ArgumentError(f"order must be asc or desc, not {order!r}.")
    query = _parse(snapshot, text)
    return Prepared(
        plan(snapshot, state, query, _ORDERS[direction]), _by_id(snapshot, state, query)
    )


def prepare_for_action(
    snapshot: Snapshot, state: str | None, text: str, as_listed: bool = False
) -> Prepared:
    """The plan's note says how the search was read.

    A number has both its meanings only `as_listed`, for someone who has seen the list. A script
    that deletes job 7 must never take every job with a 7.
    """
    query, notes = _parse(snapshot, text), []
    by_id = _by_id(snapshot, state, query)
    if number := query.number:
        n = number.id
        if as_listed:
            if by_id:
                notes.append(f"This takes job {n}, and the jobs that contain {n}.")
        elif number.is_marked or (number.is_alone and by_id):
            query = query.with_number_as_id()
            notes.append(
                f"This takes only job {n}. For the jobs with that number in their "
                f'arguments or errors, write it as "{n}", in quotes.'
            )
        elif by_id:
            notes.append(f"This takes {n} as text. For job {n}, write #{n}.")
    if "except" in query.names:
        # A job that has no part yet may belong to one of those that are to be spared.
        query.names["except"].append(parts.NO_PART)
        notes.append("This leaves out any job that is not yet split by message.")
    planned = plan(snapshot, state, query)
    if len(query.names.get("part", ())) == 1:
        # A key tells whoever confirms the action nothing.
        for row in listed(snapshot, _first_match(snapshot, planned)):
            message = label(snapshot.redactor, row.args, row.error_message)
            notes.append(f"This part's message is “{message}”.")
    note = " ".join([planned.note, *notes]).strip()
    return Prepared(replace(planned, note=note), by_id if as_listed else [])


def _parse(snapshot: Snapshot, text: str) -> Query:
    return parse(text, snapshot.now, cache(partial(summaries.parameter_names, snapshot.tx)))


def _by_id(snapshot: Snapshot, state: str | None, query: Query) -> list[int]:
    if query.number is None:
        return []
    return _first_match(snapshot, plan(snapshot, state, query.with_number_as_id()))


def _first_match(snapshot: Snapshot, planned: Plan) -> list[int]:
    scan = Scan(planned, snapshot.redactor_at)
    return [] if scan.done else [key[-1] for key in scan.step(snapshot.tx, 1)]
