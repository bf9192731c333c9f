"""Durations counted in logarithmic bins, which merge by addition."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from pydantic_core import from_json, to_json

SMALLEST = 2**-16
BINS_PER_DOUBLING = 8


def upper_bound(bin_number: float) -> float:
    return float(SMALLEST * 2 ** (bin_number / BINS_PER_DOUBLING))


@dataclass(frozen=True, slots=True)
class Histogram:
    """Its percentiles are within 5% of the true ones."""

    bins: Counter[int] = field(default_factory=Counter)

    @classmethod
    def of(cls, durations: Iterable[float]) -> Self:
        ordered = sorted(durations)
        bins: Counter[int] = Counter()
        start = 0
        while start < len(ordered):
            doublings = math.log2(max(ordered[start], SMALLEST) / SMALLEST)
            number = math.ceil(doublings * BINS_PER_DOUBLING)
            end = bisect_right(ordered, upper_bound(number), start + 1)
            bins[number] += end - start
            start = end
        return cls(bins)

    @classmethod
    def load(cls, *texts: str | None) -> Self:
        """The sum of stored histograms."""
        bins: defaultdict[int, int] = defaultdict(int)
        for text in filter(None, texts):
            for number, count in from_json(text):
                bins[number] += count
        return cls(Counter(bins))

    def dump(self) -> str:
        return to_json(sorted(self.bins.items())).decode()

    def __add__(self, other: Self) -> Self:
        return type(self)(self.bins + other.bins)

    @property
    def count(self) -> int:
        return self.bins.total()

    def scaled_down(self, size: int) -> Self:
        """A copy with about `size` samples at most, so that newer samples outweigh these."""
        share = min(1, size / max(self.count, 1))
        return type(self)(+Counter({n: round(count * share) for n, count in self.bins.items()}))

    def percentile(self, share: float) -> float | None:
        """The duration that `share` (0 to 1) of the samples do not exceed."""
        remaining = share * self.count
        for number in sorted(self.bins):
            remaining -= self.bins[number]
            if remaining <= 0:
                return upper_bound(number - 0.5)
        return None
