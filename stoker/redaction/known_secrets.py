"""Finding any of many known values in a text, in a time that does not grow with their number."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Self

Span = tuple[int, int]

_SHORTEST_INSIDE_A_WORD = 6
#: Up to this many values are searched for one by one. More are indexed by their first characters.
_MOST_UNINDEXED = 100
_PREFIX_LENGTH = 4
#: A longer value could overlap itself at every position, and be compared in full at each.
_LONGEST_INDEXED = 500
#: pydantic's errors quote a long input by its two ends, and so may show part of a value.
_SHORTENED = re.compile(r"input_value=(.{1,25})\.\.\.(.{1,24}), input_type=")


class KnownSecrets(tuple[str, ...]):
    """The values, with an index that is built once however many texts are searched."""

    @classmethod
    def of(cls, values: Sequence[str]) -> Self:
        return values if isinstance(values, cls) else cls(values)

    @cached_property
    def distinct(self) -> frozenset[str]:
        return frozenset(self) - {""}

    def may_occur_in(self, text: str) -> bool:
        """A quick test, which is false only if `spans` would find nothing."""
        if len(self) > _MOST_UNINDEXED or "input_value=" in text:
            return bool(self)
        return any(map(text.__contains__, self))

    def spans(self, text: str) -> Iterator[Span]:
        """Where the values occur. Spans may overlap, so that no end of a value stays visible."""
        for start, end in self._occurrences(text) if self else ():
            short_word = end - start < _SHORTEST_INSIDE_A_WORD and text[start:end].isalpha()
            in_word = text[start - 1 : start].isalpha() or text[end : end + 1].isalpha()
            if not (short_word and in_word):
                yield start, end
        if self and "input_value=" in text:
            yield from self._in_shortened_inputs(text)

    def _in_shortened_inputs(self, text: str) -> Iterator[Span]:
        for match in _SHORTENED.finditer(text):
            forwards, backwards = self._sorted
            if size := _overlap(match[1], forwards):
                yield match.end(1) - size, match.end(1)
            if size := _overlap(match[2][::-1], backwards):
                yield match.start(2), match.start(2) + size

    @cached_property
    def _sorted(self) -> tuple[list[str], list[str]]:
        return sorted(self.distinct), sorted(each[::-1] for each in self.distinct)

    def _occurrences(self, text: str) -> Iterator[Span]:
        one_by_one, lengths = self._index
        size = len(text)
        for value in takewhile(lambda each: len(each) <= size, one_by_one):
            end = 0
            while (start := text.find(value, end)) >= 0:
                end = start + len(value)
                yield start, end
        for start in range(size if lengths else 0):
            for length in lengths.get(text[start : start + _PREFIX_LENGTH], ()):
                if start + length <= size and text[start : start + length] in self.distinct:
                    yield start, start + length

    @cached_property
    def _index(self) -> tuple[list[str], dict[str, set[int]]]:
        """The unindexed values, shortest first, and the lengths of the others by prefix."""
        one_by_one = []
        lengths: dict[str, set[int]] = {}
        many = len(self.distinct) > _MOST_UNINDEXED
        for value in self.distinct:
            if many and _PREFIX_LENGTH <= len(value) <= _LONGEST_INDEXED:
                lengths.setdefault(value[:_PREFIX_LENGTH], set()).add(len(value))
            else:
                one_by_one.append(value)
        return sorted(one_by_one, key=len), lengths


def _overlap(text: str, ordered: list[str]) -> int:
    """The length of the longest ending of the text with which one of the values begins."""
    for size in range(len(text), _PREFIX_LENGTH - 1, -1):
        at = bisect_left(ordered, text[-size:])
        if at < len(ordered) and ordered[at].startswith(text[-size:]):
            return size
    return 0
