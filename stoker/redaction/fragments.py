"""Finding secrets in text that other libraries have cut short, or escaped in ways of their own."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from operator import eq
from urllib.parse import quote

from stoker.redaction.copies import distinctive_secrets
from stoker.redaction.known_secrets import KnownSecrets, Span
from stoker.redaction.redactor import in_all_spellings

#: This much of a secret's beginning or ending gives it away.
_END_LENGTH = 8
#: No way of escaping changes these characters.
_PLAIN_RUN = re.compile(r"[\w.-]+", re.ASCII)
_KEPT_IN_URLS = "!#$%&'()*+,/:;=?@[]"


class Fragments:
    def __init__(self, secrets: Iterable[str]) -> None:
        whole = set(secrets)
        for secret in [each for each in whole if not _PLAIN_RUN.fullmatch(each)]:
            in_url, in_sql = quote(secret, _KEPT_IN_URLS), secret.replace("'", "''")
            whole.update(in_all_spellings({secret}), (in_url, in_sql))
            whole.update(distinctive_secrets(_PLAIN_RUN.findall(secret)))
        self._by_end: dict[str, list[str]] = {}
        for secret in whole:
            for end in {secret[:_END_LENGTH], secret[-_END_LENGTH:]}:
                self._by_end.setdefault(end, []).append(secret)
        self._ends = KnownSecrets(self._by_end)

    def spans(self, text: str) -> Iterator[Span]:
        """Where each secret's beginning or ending occurs, with the rest of it that adjoins."""
        for start, end in self._ends.spans(text) if self._ends.may_occur_in(text) else ():
            yield start, end
            for secret in self._by_end.get(text[start:end], ()):
                after = text[start : start + len(secret)]
                before = text[max(end - len(secret), 0) : end]
                yield start, max(end, start + _common_length(secret, after))
                yield min(start, end - _common_length(secret[::-1], before[::-1])), end


def _common_length(one: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, one, other)))
