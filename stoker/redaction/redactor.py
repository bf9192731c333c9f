"""Keeping secrets out of what people see: stored values, error messages and log lines."""

import base64
import json
import math
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, TypeGuard
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from stoker.errors import ArgumentError
from stoker.redaction.assignments import in_assignments
from stoker.redaction.commands import in_argument_list, in_command_lines
from stoker.redaction.known_secrets import KnownSecrets, Span
from stoker.redaction.names import DEFAULT_SECRET_NAMES as DEFAULT_SECRET_NAMES
from stoker.redaction.names import SecretNames, words_of
from stoker.redaction.patterns import NAME, in_fields, in_json, in_urls_and_forms, is_no_secret
from stoker.redaction.prefilter import Prefilter
from stoker.values import stored_json
from stoker.values.stored_json import COPIES, SECRET, UNSTORED, is_marked, to_text

HIDDEN = "[hidden]"
UNREADABLE = "[not valid JSON]"
#: Fields beside a credential that say whose it is, or of what kind. Their copies stay visible.
_LABELS = frozenset({"type", "scheme", "method", "user", "username", "login", "host", "region"})
#: A longer label may be a token, which some services take as the user's name.
_LONGEST_LABEL = 15

#: Raise this when the redactor learns to find more, so that lists stop trusting stored previews.
_RULES = 1
_SHORTEST_SECRET = 4
_PAIR_NAME = re.compile(NAME)
_SCHEME = re.compile(r"(?i)^(bearer|basic|token) ")
_CREDENTIAL = re.compile(r"[\w+=-]{16,}")
_NEVER_ESCAPED = re.compile(r"[\w.~-]*", re.ASCII)
_NO_SECRETS = KnownSecrets()
_CONTAINERS = (dict, list)


class Redactor:
    def __init__(self, names: Iterable[str] = DEFAULT_SECRET_NAMES) -> None:
        self._names = SecretNames(names)
        self._prefilter = Prefilter(self._names)
        #: It is the same for redactors that hide the same things.
        self.version = zlib.crc32(ascii((_RULES, sorted(self._names.stems))).encode())

    def is_secret_name(self, name: str) -> bool:
        return self._names.matches(name)

    def is_secret_field(self, name: object, value: object) -> bool:
        """Whether a log line's field is a secret, by the rules for `name=value` in a text."""
        if not (_is_name(name) and self._names.surely_matches(name)):
            return False
        return not (isinstance(value, int | None) and is_no_secret(name, str(value)))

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
        return in_all_spellings(found) if found else _NO_SECRETS

    def likely_secrets(self, *texts: str | None) -> KnownSecrets:
        """Like `secrets`, for results, checkpoints and defaults.

        There a "key" is mostly a path or an id, so it counts only if it looks like a credential.
        """
        if not (found := self._find_in_stored(*texts)):
            return _NO_SECRETS
        if doubtful := {each for each in found if not _CREDENTIAL.fullmatch(each)}:
            found -= doubtful - self._without_key._find_in_stored(*texts)
        return in_all_spellings(found)

    @cached_property
    def _without_key(self) -> "Redactor":
        other = Redactor(self._names.without_key.stems)
        # One for more names serves too, and a second would take megabytes.
        other._prefilter = self._prefilter
        return other

    def scrub(self, text: str, secrets: Sequence[str] = (), also: Sequence[Span] = ()) -> str:
        """Free text without these values, and without secrets in URLs, forms, commands and JSON."""
        spans = [*also]
        if secrets and (known := KnownSecrets.of(secrets)).may_occur_in(text):
            spans += known.spans(text)
        if self._prefilter.suspects_text(text):
            spans += self._in_text(text)
            for start, end in in_json(text, self._names):
                quoted = text[start] == '"'
                if start + quoted < end - quoted:
                    spans.append((start + quoted, end - quoted))
        return _with_hidden(text, spans) if spans else text

    def _in_text(self, text: str) -> Iterator[Span]:
        for find in (in_urls_and_forms, in_fields, in_command_lines, in_assignments):
            yield from find(text, self._names)

    def _secret_keys(self, mapping: dict[str, Any]) -> set[str]:
        keys = set(filter(self._names.matches, mapping))
        if keys:
            keys = {key for key in keys if not _is_test_result(key, mapping[key])}
        # As in {"name": "PGPASSWORD", "value": ...}.
        if "value" in mapping or "Value" in mapping:
            labels = filter(_is_name, map(mapping.get, ("name", "Name", "key", "Key")))
            if any(map(self._names.surely_matches, labels)):
                keys |= {"value", "Value"}
        return keys

    def _is_secret_pair(self, pair: Any, *, listed: bool) -> bool:
        """Whether it is a secret name and its value, as in a list of headers.

        A pair that is not inside a list may be plain data, such as ["auth", "billing"]. It counts
        only if its value starts with a scheme such as "Bearer".
        """
        if not (isinstance(pair, list) and len(pair) == 2 and _is_name(pair[0])):
            return False
        fits = listed or (isinstance(pair[1], str) and _SCHEME.match(pair[1]))
        return bool(fits) and self.is_secret_name(pair[0])

    def _redact_value(self, value: Any, secrets: KnownSecrets, listed: bool = False) -> Any:
        if isinstance(value, str):
            return self.scrub(value, secrets)
        if isinstance(value, list):
            if self._is_secret_pair(value, listed=listed):
                return [self.scrub(value[0], secrets), HIDDEN]
            items = [self._redact_value(item, secrets, listed=True) for item in value]
            for index, spans in in_argument_list(value, self._names).items():
                items[index] = self.scrub(str(value[index]), secrets, spans)
            return items
        if is_marked(value, SECRET):
            return HIDDEN
        if isinstance(value, dict):
            shown: dict[str, Any] = {}
            secret_keys = self._secret_keys(value)
            for key, item in value.items():
                label = self.scrub(key, secrets)
                if label in shown:
                    label = f"{label} ({len(shown) + 1})"
                shown[label] = HIDDEN if key in secret_keys else self._redact_value(item, secrets)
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
                for start, end in self._in_text(value):
                    found.update(_readings(value[start:end]))
                for start, end in () if in_text else in_json(value, self._names):
                    self._find(found, _parsed(value[start:end])[0], named=True, in_text=True)
            if named or marked:
                found.update((value, _SCHEME.sub("", value.strip()), *_as_bytes(value)))
        elif kind is dict:
            marked = marked or is_marked(value, SECRET)
            secret_keys = self._secret_keys(value)
            for key, item in value.items():
                inherits = named and not (secret_keys and _is_label(key, item))
                if inherits or key in secret_keys:
                    self._find(found, item, True, marked, in_text)
                elif marked or type(item) in _CONTAINERS or (type(item) is str and suspects(item)):
                    self._find(found, item, False, marked, in_text)
        elif kind is list:
            if not (named or marked) and self._is_secret_pair(value, listed=False):
                value, named = value[1:], True
            for index, spans in in_argument_list(value, self._names).items():
                found.update(str(value[index])[start:end] for start, end in spans)
            for item in value:
                is_pair = not (named or marked) and self._is_secret_pair(item, listed=True)
                self._find(found, item[1] if is_pair else item, named or is_pair, marked, in_text)
        # A short number under a name such as cached_tokens would match all over a message.
        elif (marked or named) and kind in (int, float) and (marked or abs(value) >= 100_000):
            found.add(str(value))


def _parsed(text: str) -> tuple[Any, dict[str, Any]]:
    try:
        return stored_json.parse_with_details(text)
    except ArgumentError:
        return None, {}


def _is_label(name: str, value: Any) -> bool:
    short = isinstance(value, str) and len(value) <= _LONGEST_LABEL
    return short and "".join(words_of(name)) in _LABELS


def _is_test_result(name: str, value: Any) -> bool:
    """As in {"pass": true} and {"pass": 12, "fail": 1}."""
    return isinstance(value, int) and value < 1000 and name.lower().endswith("pass")


def _is_name(value: Any) -> TypeGuard[str]:
    return isinstance(value, str) and _PAIR_NAME.fullmatch(value) is not None


def _with_hidden(text: str, spans: list[Span]) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        # A text may be scrubbed twice. A value that was found may lack its closing bracket.
        if text[start:end].strip("'\"]") == HIDDEN[:-1]:
            continue
        if start > done or not pieces:
            pieces += text[done:start], HIDDEN
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _readings(written: str) -> tuple[str, ...]:
    """What a secret that is written in a URL or between quotes may stand for."""
    return written, written.strip("\\'\""), unquote(written), unquote_plus(written)


def in_all_spellings(secrets: set[str]) -> KnownSecrets:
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
