"""Keeping secrets out of what people see: stored values, error messages and log lines."""

import base64
import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from typing import Any
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from stoker.errors import ArgumentError
from stoker.redaction.known_secrets import KnownSecrets, Span
from stoker.redaction.patterns import NAME, in_json, in_urls_and_forms
from stoker.redaction.prefilter import Prefilter
from stoker.values import stored_json
from stoker.values.stored_json import COPIES, SECRET, UNSTORED, is_marked, to_text

HIDDEN = "[hidden]"
UNREADABLE = "[not valid JSON]"
DEFAULT_SECRET_NAMES = (
    "password",
    "passwd",
    "pwd",
    "passphrase",
    "passcode",
    "token",
    "secret",
    "key",
    "authorization",
    "authorisation",
    "auth",
    "bearer",
    "jwt",
    "credential",
    "cookie",
    # Spelled out because they are also written as one word, such as APIKEY.
    "api_key",
    "access_key",
    "private_key",
    "secret_key",
    "access_token",
    "api_token",
    "auth_token",
    "refresh_token",
    "api_secret",
    "client_secret",
)

#: Names in which "key" is not a credential. primary_key is left out: Azure uses it for secrets.
_HARMLESS_NAME = re.compile("(sort|foreign|partition|cache|routing|object|idempotency)keys?")
#: Fields beside a credential that say whose it is, or of what kind. Their copies stay visible.
_LABELS = frozenset({"type", "scheme", "method", "user", "username", "login", "host", "region"})
#: A longer label may be a token, which some services take as the user's name.
_LONGEST_LABEL = 15

_SHORTEST_SECRET = 4
_WORD_BREAK = re.compile(
    r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=\D)(?=\d)|(?<=\d)(?=\D)"
)
_PAIR_NAME = re.compile(NAME)
_SCHEME = re.compile(r"(?i)^(bearer|basic|token) ")
_CREDENTIAL = re.compile(r"[\w+=-]{16,}")
_NEVER_ESCAPED = re.compile(r"[\w.~-]*", re.ASCII)
_NO_SECRETS = KnownSecrets()
_CONTAINERS = (dict, list)


class Redactor:
    def __init__(self, names: Sequence[str] = DEFAULT_SECRET_NAMES) -> None:
        joined = {"".join(_words(name)) for name in names} - {""}
        self._names_except_key = tuple(sorted(joined - {"key"}))
        self._names = frozenset(name + ending for name in joined for ending in ("", "s", "es"))
        self._longest = max(map(len, self._names), default=0)
        self._cached_matches = lru_cache(maxsize=4096)(self._matches)
        self._prefilter = Prefilter(joined)

    def is_secret_name(self, name: str) -> bool:
        """Whether whole words of the name, one or several in a row, spell a secret name."""
        return self._cached_matches(name) if len(name) <= 100 else self._matches(name)

    def redact(self, text: str | None, also: Sequence[str] = ()) -> Any:
        """Stored JSON as a value fit to show, and to send as strict JSON."""
        if text is None:
            return None
        try:
            value = stored_json.parse(text)
        except ArgumentError:
            return UNREADABLE
        if not also and not self._prefilter.suspects_stored(text):
            return value
        value = value[UNSTORED] if is_marked(value, UNSTORED) else value
        return self._redact_value(value, KnownSecrets.of(also))

    def secrets(self, text: str | None) -> KnownSecrets:
        """The secret values in stored arguments, in the spellings that a message might use."""
        found = self._find_in_stored(text)
        return _in_all_spellings(found) if found else _NO_SECRETS

    def likely_secrets(self, *texts: str | None) -> KnownSecrets:
        """Like `secrets`, for results, checkpoints and defaults.

        There a "key" is mostly a path or an id, so it counts only if it looks like a credential.
        """
        found = self._find_in_stored(*texts)
        if doubtful := {each for each in found if not _CREDENTIAL.fullmatch(each)}:
            found -= doubtful - redactor_for(self._names_except_key)._find_in_stored(*texts)
        return _in_all_spellings(found)

    def scrub(self, text: str, secrets: Sequence[str] = ()) -> str:
        """Free text without these values, and without secrets in URLs, forms and JSON."""
        spans: list[Span] = []
        if secrets and (known := KnownSecrets.of(secrets)).may_occur_in(text):
            spans += known.spans(text)
        if self._prefilter.suspects_text(text):
            spans += in_urls_and_forms(text, self.is_secret_name)
            for start, end in in_json(text, self.is_secret_name):
                quoted = text[start] == '"'
                if start + quoted < end - quoted:
                    spans.append((start + quoted, end - quoted))
        if not spans:
            return text
        pieces: list[str] = []
        done = 0
        for start, end in sorted(spans):
            if start > done or not pieces:
                pieces += text[done:start], HIDDEN
            done = max(done, end)
        return "".join(pieces) + text[done:]

    def _matches(self, name: str) -> bool:
        words = _words(name)
        joined = "".join(words)
        if _HARMLESS_NAME.fullmatch(joined):
            return joined in self._names
        breaks = [0, *accumulate(map(len, words))]
        return any(
            joined[start:end] in self._names
            for index, start in enumerate(breaks)
            for end in breaks[index + 1 : index + 1 + self._longest]
        )

    def _is_secret_pair(self, pair: Any, *, listed: bool) -> bool:
        """Whether it is a secret name and its value, as in a list of headers.

        A pair that is not inside a list may be plain data, such as ["auth", "billing"]. It counts
        only if its value starts with a scheme such as "Bearer".
        """
        if not (isinstance(pair, list) and len(pair) == 2 and isinstance(name := pair[0], str)):
            return False
        fits = listed or (isinstance(pair[1], str) and _SCHEME.match(pair[1]))
        return bool(fits and _PAIR_NAME.fullmatch(name)) and self.is_secret_name(name)

    def _redact_value(self, value: Any, secrets: KnownSecrets, listed: bool = False) -> Any:
        if isinstance(value, str):
            return self.scrub(value, secrets)
        if isinstance(value, list):
            if self._is_secret_pair(value, listed=listed):
                return [self.scrub(value[0], secrets), HIDDEN]
            return [self._redact_value(item, secrets, listed=True) for item in value]
        if is_marked(value, SECRET):
            return HIDDEN
        if isinstance(value, dict):
            shown: dict[str, Any] = {}
            for key, item in value.items():
                label = self.scrub(key, secrets)
                if label in shown:
                    label = f"{label} ({len(shown) + 1})"
                shown[label] = (
                    HIDDEN if self.is_secret_name(key) else self._redact_value(item, secrets)
                )
            return shown
        if isinstance(value, float) and not math.isfinite(value):
            return to_text(value)
        return HIDDEN if secrets and to_text(value) in secrets.distinct else value

    def _find_in_stored(self, *texts: str | None) -> set[str]:
        found: set[str] = set()
        for text in texts:
            if text and self._prefilter.suspects_stored(text):
                value, details = _parsed(text)
                self._find(found, value)
                if COPIES in details:
                    self._find(found, details[COPIES], marked=True)
        return found

    def _find(
        self,
        found: set[str],
        value: Any,
        named: bool = False,
        marked: bool = False,
        in_text: bool = False,
    ) -> None:
        """Add the secrets in a value to `found`.

        The flags say that it lies under a secret name, in a secret marker, or in JSON inside text.
        """
        kind, suspects = type(value), self._prefilter.suspects_text
        if kind is str:
            if suspects(value):
                for start, end in in_urls_and_forms(value, self.is_secret_name):
                    found.update((part := value[start:end], unquote(part), unquote_plus(part)))
                for start, end in () if in_text else in_json(value, self.is_secret_name):
                    self._find(found, _parsed(value[start:end])[0], named=True, in_text=True)
            if named or marked:
                found.update((value, _SCHEME.sub("", value.strip()), *_as_bytes(value)))
        elif kind is dict:
            marked = marked or is_marked(value, SECRET)
            has_own_secret = named and any(map(self.is_secret_name, value))
            for key, item in value.items():
                inherits = named and not (has_own_secret and _is_label(key, item))
                if inherits or self.is_secret_name(key):
                    self._find(found, item, True, marked, in_text)
                elif marked or type(item) in _CONTAINERS or (type(item) is str and suspects(item)):
                    self._find(found, item, False, marked, in_text)
        elif kind is list:
            if not (named or marked) and self._is_secret_pair(value, listed=False):
                value, named = value[1:], True
            for item in value:
                is_pair = not (named or marked) and self._is_secret_pair(item, listed=True)
                self._find(found, item[1] if is_pair else item, named or is_pair, marked, in_text)
        # A short number under a name such as max_tokens would match all over a message.
        elif (marked or named) and kind in (int, float) and (marked or abs(value) >= 100_000):
            found.add(str(value))


def _parsed(text: str) -> tuple[Any, dict[str, Any]]:
    try:
        return stored_json.parse_with_details(text)
    except ArgumentError:
        return None, {}


def _is_label(name: str, value: Any) -> bool:
    short = isinstance(value, str) and len(value) <= _LONGEST_LABEL
    return short and "".join(_words(name)) in _LABELS


def _words(name: str) -> list[str]:
    return [word.casefold() for word in _WORD_BREAK.split(name) if word]


def _in_all_spellings(secrets: set[str]) -> KnownSecrets:
    spellings = (each for secret in secrets for each in _spellings(secret))
    return KnownSecrets({each for each in spellings if len(each.strip()) >= _SHORTEST_SECRET})


def _spellings(secret: str) -> tuple[str, ...]:
    if len(secret) < _SHORTEST_SECRET:
        return ()
    if _NEVER_ESCAPED.fullmatch(secret):
        return (secret,)
    escaped = (repr(secret), json.dumps(secret), to_text(secret), repr(secret.encode())[1:])
    in_urls = (quote(secret), quote(secret, safe=""), quote_plus(secret))
    # Line by line too, since a traceback or a log may indent them.
    lines = map(str.strip, secret.splitlines())
    return (secret, *(each[1:-1] for each in escaped), *in_urls, *lines)


def _as_bytes(stored: str) -> Iterator[str]:
    """Bytes are stored as base64, but the job sees and may print the bytes themselves."""
    if len(stored) % 4:
        return
    with suppress(ValueError):
        raw = base64.urlsafe_b64decode(stored)
        if base64.urlsafe_b64encode(raw).decode() == stored:
            yield repr(raw)[2:-1]
            yield raw.decode()


#: Cached, because building a Redactor takes longer than most uses of it.
redactor_for = lru_cache(maxsize=16)(Redactor)
DEFAULT_REDACTOR = Redactor()
