"""From a typed search to its plan. A number in it may be both a job's id and text."""

from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from stoker.admin.jobs.parts import label
from stoker.admin.search.parser import Query, parse
from stoker.admin.search.planner import Plan, plan
from stoker.admin.search.scanner import Scan
from stoker.admin.snapshot import Snapshot
from stoker.errors import ArgumentError
from stoker.storage.queries import job_rows, parts, summaries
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


def prepare_for_action(snapshot: Snapshot, state: str | None, text: str) -> Prepared:
    """A number gets only one meaning, so that deleting job 7 never takes every job with a 7."""
    query = _parse(snapshot, text)
    if "except" in query.names and parts.lag(snapshot.tx) is None:
        raise ArgumentError(
            "Many failures have yet to be split by message, so except: cannot leave them out. "
            "Try again once a server has caught up."
        )
    if number := query.number:
        has_job = _by_id(snapshot, state, query)
        if number.is_marked or (number.is_alone and has_job):
            planned = plan(snapshot, state, query.with_number_as_id())
            note = (
                f"This takes only job {number.id}. For the jobs with that number in their "
                f'arguments or errors, write it as "{number.id}", in quotes.'
            )
            return Prepared(replace(planned, note=note), [])
        if has_job:
            planned = plan(snapshot, state, query)
            note = f"This takes {number.id} as text. For job {number.id}, write #{number.id}."
            return Prepared(replace(planned, note=note), [])
    planned = plan(snapshot, state, query)
    if len(query.names.get("part", ())) == 1:
        # A key tells whoever confirms the action nothing.
        for row in job_rows.listed(snapshot.tx, _first_match(snapshot, planned)):
            message = label(snapshot.redactor, row.args, row.error_message)
            planned = replace(planned, note=f"This part's message is “{message}”.")
    return Prepared(planned, [])


def _parse(snapshot: Snapshot, text: str) -> Query:
    return parse(text, snapshot.now, cache(partial(summaries.parameter_names, snapshot.tx)))


def _by_id(snapshot: Snapshot, state: str | None, query: Query) -> list[int]:
    if query.number is None:
        return []
    return _first_match(snapshot, plan(snapshot, state, query.with_number_as_id()))


def _first_match(snapshot: Snapshot, planned: Plan) -> list[int]:
    scan = Scan(planned, snapshot.redactor)
    return [] if scan.done else [key[-1] for key in scan.step(snapshot.tx, 1)]
