"""The secret names that processes store for each other. They add up, so none shows too much."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from stoker.redaction.redactor import DEFAULT_SECRET_NAMES
from stoker.settings import Settings

_PREFIX = "secret_names of "


def all_of(settings: Settings, shared: Mapping[str, Any]) -> tuple[str, ...]:
    stored = (name for key in sorted(shared) if key.startswith(_PREFIX) for name in shared[key])
    return tuple(dict.fromkeys([*settings.secret_names, *stored]))


def to_store(
    settings: Settings, shared: Mapping[str, Any], *, of_server: bool, starting: bool
) -> dict[str, list[str]]:
    """Each app has a list, which only the start of one of its own servers can shorten."""
    key = _PREFIX + (f"app {settings.name}" if of_server else "dashboards")
    # A dashboard that was given no list must not bring back the defaults that an app replaced.
    was_given = of_server or settings.secret_names != DEFAULT_SECRET_NAMES
    own, stored = settings.secret_names if was_given else (), shared.get(key, [])
    wanted = list(dict.fromkeys(own if starting else [*stored, *own]))
    return {} if wanted == stored else {key: wanted}
