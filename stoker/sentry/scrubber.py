"""Hiding secrets in whatever a process sends to Sentry."""

import re
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

from stoker.redaction.copies import distinctive_secrets
from stoker.redaction.fragments import Fragments
from stoker.redaction.redactor import DEFAULT_REDACTOR, HIDDEN, Redactor, redactor_for
from stoker.runtime.context import running_job
from stoker.runtime.registry import App
from stoker.values.frames import is_library
from stoker.values.stored_json import to_text

#: Under these keys, the app chooses the names. Elsewhere they are those of Sentry's protocol.
_APP_DATA = {"attributes", "data", "extra", "params", "request", "tags", "user", "vars"}
#: Sentry parses these or groups by them, and a secret such as "2024" may occur in them by chance.
_PROTOCOL = {
    *("event_id", "trace_id", "span_id", "parent_span_id", "check_in_id", "sid", "public_key"),
    *("timestamp", "start_timestamp", "sent_at", "started", "sample_rand", "sample_rate"),
    *("level", "severity_text", "status", "type", "platform", "sdk", "modules"),
    *("release", "environment", "abs_path", "filename", "function", "module"),
}
#: A request to the dashboard has arguments whose secrets are never learned if it is refused.
_BODIES = ("data", "http.request.body.data")
_HAS_ARGUMENTS = re.compile(r"""(?:^|['"&])(?:args\\?['"] ?:|arg\.\w|other_arguments)""")
_LONGEST_REMEMBERED = 10_000

apps: list[App] = []
#: A secret outlives its job in caches, in tracebacks and in the request that enqueued it.
_recent: deque[str] = deque(maxlen=500)


def remember(secrets: Iterable[str]) -> None:
    for secret in distinctive_secrets(secrets):
        if len(secret) <= _LONGEST_REMEMBERED and secret not in _recent:
            _recent.append(secret)


def remember_arguments(arguments: Sequence[str]) -> None:
    redactor = _redactor()
    for stored in arguments[-(_recent.maxlen or 0) :]:
        if secrets := redactor.likely_secrets(stored):
            remember(secrets)


class Scrubber:
    """It knows the secrets of the running job, of the process's latest jobs and of the database."""

    def __init__(self) -> None:
        self._redactor, self._job = _redactor(), running_job()
        secrets = [*_recent, *(self._job.secrets if self._job else ())]
        for app in apps:
            secrets += _passwords(app.settings.url)
        self._fragments = _fragments(tuple(secrets))

    def text(self, text: str) -> str:
        return self._redactor.scrub(text, also=list(self._fragments.spans(text)))

    def payload(self, value: Any) -> Any:
        """A copy of an event, a log, a span or any part of one, without secrets."""
        if isinstance(value, list | tuple):
            return list(map(self.payload, value))
        if not isinstance(value, Mapping):
            return self.text(value) if isinstance(value, str) else value
        copy = dict(value)
        for key, item in value.items():
            if key == "vars" and self._job_has_secrets:
                del copy[key]
            elif key == "_meta":
                # It says which values were cut, by paths that may have a secret as a key.
                copy[key] = item if self.text(str(item)) == str(item) else {}
            elif key == "frames":
                copy[key] = self.payload(_without_stokers_variables(item))
            elif key == "contexts":
                copy[key] = {
                    name: self.payload(each) if name == "trace" else self._app_data(each)
                    for name, each in item.items()
                }
            elif key in _APP_DATA:
                copy[key] = self._app_data(item)
            elif key not in _PROTOCOL:
                copy[key] = self.payload(item)
        return copy

    def _app_data(self, value: Any, name: object = None) -> Any:
        if self._redactor.is_secret_field(name, value):
            return HIDDEN
        if name == "db.params" and self._job_has_secrets:
            return HIDDEN
        if name in _BODIES and _HAS_ARGUMENTS.search(str(value)):
            return HIDDEN
        if isinstance(value, Mapping):
            return {self.text(str(key)): self._app_data(item, key) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self._app_data, value))
        return value if (hidden := self.text(text := str(value))) == text else hidden

    @cached_property
    def _job_has_secrets(self) -> bool:
        """If so, values that Sentry collects unasked go: they may hold a short or changed copy."""
        job = self._job
        return bool(job and (job.secrets or HIDDEN in str(self._redactor.redact(job.stored_args))))


def _without_stokers_variables(frames: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Stoker's frames, and those of the libraries that it calls, hold the data of any job."""
    kept, is_inside = [], False
    for frame in frames:
        module, path = frame.get("module") or "", frame.get("abs_path") or ""
        is_inside = module.startswith("stoker.") or (is_inside and is_library(path))
        kept.append({key: frame[key] for key in frame if not (is_inside and key == "vars")})
    return kept


def _redactor() -> Redactor:
    if len(apps) == 1:
        return apps[0].settings.redactor
    return redactor_for(tuple({name: None for app in apps for name in app.settings.secret_names}))


@lru_cache(maxsize=16)
def _passwords(url: str) -> Sequence[str]:
    """One that is also the name of the user or the database is an ordinary word in events."""
    return [each for each in DEFAULT_REDACTOR.secrets(to_text(url)) if url.count(each) < 2]


_fragments = lru_cache(maxsize=4)(Fragments)
