"""Finding any of many known values in a text, in a time that does not grow with their number."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile

Span = tuple[int, int]

_SHORTEST_INSIDE_A_WORD = 6
_FEW = 100
_HEAD = 4
#: A longer value could overlap itself at every position, and be compared whole at each.
_LONGEST_INDEXED = 500
#: pydantic's errors quote a long input by its two ends, and so may show part of a value.
_SHORTENED = re.compile(r"input_value=(.{1,25})\.\.\.(.{1,24}), input_type=")


class KnownSecrets(tuple[str, ...]):
    """The values, with an index that is built once however many texts are searched."""

    @classmethod
    def of(cls, values: Sequence[str]) -> KnownSecrets:
        return values if isinstance(values, KnownSecrets) else cls(values)

    @cached_property
    def distinct(self) -> frozenset[str]:
        return frozenset(self) - {""}

    def spans(self, text: str) -> Iterator[Span]:
        """Spans may overlap, so that no tail of a value is left out."""
        for start, end in self._occurrences(text) if self else ():
            short_word = end - start < _SHORTEST_INSIDE_A_WORD and text[start:end].isalpha()
            in_word = text[start - 1 : start].isalpha() or text[end : end + 1].isalpha()
            if not (short_word and in_word):
                yield start, end
        if self and "input_value=" in text:
            yield from self._cut_off(text)

    def _cut_off(self, text: str) -> Iterator[Span]:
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
        for literal in takewhile(lambda each: len(each) <= size, one_by_one):
            end = 0
            while (start := text.find(literal, end)) >= 0:
                end = start + len(literal)
                yield start, end
        for start in range(size if lengths else 0):
            for length in lengths.get(text[start : start + _HEAD], ()):
                if start + length <= size and text[start : start + length] in self.distinct:
                    yield start, start + length

    @cached_property
    def _index(self) -> tuple[list[str], dict[str, set[int]]]:
        """Those that get a search each, shortest first, and the others' lengths by their heads."""
        one_by_one = []
        lengths: dict[str, set[int]] = {}
        for literal in self.distinct:
            if len(self.distinct) > _FEW and _HEAD <= len(literal) <= _LONGEST_INDEXED:
                lengths.setdefault(literal[:_HEAD], set()).add(len(literal))
            else:
                one_by_one.append(literal)
        return sorted(one_by_one, key=len), lengths


def _overlap(text: str, ordered: list[str]) -> int:
    """The length of the longest ending of the text with which one of the values begins."""
    for size in range(len(text), _HEAD - 1, -1):
        at = bisect_left(ordered, text[-size:])
        if at < len(ordered) and ordered[at].startswith(text[-size:]):
            return size
    return 0
