"""Whether a queue is draining, and how fast, judged by how its depth has changed.

An average over the last minute would be wrong for a minute after each pause, outage or burst of new
jobs. So the pace is measured only from the end of the last stall that was out of the ordinary.
"""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

#: A pace is measured over at least this many seconds.
_SHORTEST_MEASURE = 1.5
#: It must also cover a whole cycle, unless the depth has fallen this many times.
_MANY_FALLS = 20
#: A stall is unusual once it is this many times as long or as high as any other.
_UNUSUAL = 3
#: A queue that has grown for this many seconds is not draining. Nor is one that has stood still
#: for twice as long.
_GROWING_AFTER = 4.0
#: While a queue does nothing but shrink, this many samples give its pace.
_STEADY_SAMPLES = 10


class Drain(StrEnum):
    EMPTY = "empty"
    DRAINING = "draining"
    #: It is too soon to tell.
    MEASURING = "measuring"
    NOT_DRAINING = "not_draining"
    #: Some of its jobs can start, but the others are paused or have no server.
    PARTLY_BLOCKED = "partly_blocked"

    @property
    def label(self) -> str:
        return self.replace("_", " ").capitalize()


class Sample(NamedTuple):
    at: float
    depth: int


class _Stall(NamedTuple):
    """A stretch in which the depth did not fall. `end` is the index of the sample after it."""

    end: int
    seconds: float
    rise: int


def estimate(samples: Sequence[Sample], cycle: float) -> tuple[Drain, float | None]:
    """The verdict, and the seconds until the queue is empty if it is draining.

    The last sample is the present. `cycle` is how long a healthy queue may go without starting a
    job, such as the time that its jobs take.
    """
    stalls = _stalls(samples)
    *past, current = stalls
    start = max((each.end for each in _unusual(stalls, cycle) if each is not current), default=0)
    past = [each for each in past if each.end > start]
    measured, now = samples[start:], samples[-1]
    if not past or current in _unusual([*past, current], cycle):
        patience = _GROWING_AFTER if current.rise else 2 * _GROWING_AFTER
        stalled = current.seconds >= max(patience, _UNUSUAL * cycle)
        return Drain.NOT_DRAINING if stalled else Drain.MEASURING, None
    highest_rise = max(each.rise for each in (*past, current))
    if not highest_rise:
        measured = _latest(measured, 5 * cycle)
    seconds, fall = now.at - measured[0].at, measured[0].depth - now.depth
    if seconds < _SHORTEST_MEASURE or (seconds < cycle and len(past) < _MANY_FALLS):
        return Drain.MEASURING, None
    # A fall that is not well above the usual ups and downs may be chance.
    if fall <= 2 * highest_rise:
        return Drain.NOT_DRAINING if seconds >= 2 * _GROWING_AFTER else Drain.MEASURING, None
    return Drain.DRAINING, now.depth * seconds / fall


def _stalls(samples: Sequence[Sample]) -> list[_Stall]:
    """Each fall ends one stall. The last one is still going on."""
    found, first = [], samples[0]
    for index, (before, after) in enumerate(pairwise(samples), 1):
        if after.depth < before.depth:
            found.append(_Stall(index, after.at - first.at, before.depth - first.depth))
            first = after
    last = samples[-1]
    return [*found, _Stall(len(samples), last.at - first.at, last.depth - first.depth)]


def _unusual(stalls: Sequence[_Stall], cycle: float) -> Iterator[_Stall]:
    """The longest stall and the highest one, if they stand out from all the others."""
    for size, least in ((attrgetter("seconds"), max(cycle, 1)), (attrgetter("rise"), 1)):
        *others, largest = sorted(stalls, key=size)
        if size(largest) > _UNUSUAL * max([least, *map(size, others[-1:])]):
            yield largest


def _latest(samples: Sequence[Sample], seconds: float) -> Sequence[Sample]:
    """The last few samples, or more if it takes more to cover this many seconds."""
    early = sum(each.at <= samples[-1].at - seconds for each in samples[:-_STEADY_SAMPLES])
    return samples[max(early - 1, 0) :]
