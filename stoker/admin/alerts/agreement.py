"""The settings that all watchers go by. With different ones, each would undo the other's work."""

from __future__ import annotations

from typing import Any

from pydantic_core import to_jsonable_python

from stoker.settings import Settings
from stoker.storage import alerts
from stoker.storage.database import Database
from stoker.storage.transaction import Transaction

_RULES = ("overdue_after", "alert_queue_age", "alert_retention", "secret_names")
_DEFAULTS: dict[str, Any] = to_jsonable_python(
    {name: Settings.model_fields[name].default for name in _RULES}
) | {"dashboard_url": None}


class Agreement:
    """A value that was set outranks a default. Of two that were set, the later start wins."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = self._agreed = settings
        self._own: dict[str, Any] = to_jsonable_python(
            {name: getattr(settings, name) for name in _RULES}
        ) | {"dashboard_url": settings.public_url}
        self._stored: dict[str, Any] | None = None
        self._address: str | None = None

    def reach(self, shared: dict[str, Any], seen_address: str | None) -> Settings:
        stored = _DEFAULTS | shared
        offer = {name: self._own[name] for name in _DEFAULTS if self._insists(name, stored[name])}
        if seen_address not in (None, self._address, stored.get("seen_address")):
            offer["seen_address"] = seen_address
        if offer:
            with self._database.write() as tx:
                alerts.share_settings(tx, offer)
        self._address = seen_address
        if (stored := stored | offer) != self._stored:
            self._stored = stored
            secret = dict.fromkeys([*self._own["secret_names"], *stored["secret_names"]])
            rules = {name: stored[name] for name in _RULES} | {"secret_names": tuple(secret)}
            self._agreed = self._settings.model_copy(update=rules)
        return self._agreed

    def _insists(self, name: str, stored: object) -> bool:
        if stored == self._own[name]:
            return False
        if self._stored is not None:
            return bool(stored == _DEFAULTS[name])
        # One that sends alerts also restores defaults, or a removed setting would last for ever.
        return bool(self._settings.alert_urls) or self._own[name] != _DEFAULTS[name]


def dashboard_address(tx: Transaction, settings: Settings) -> str:
    shared = alerts.shared_settings(tx)
    return settings.public_url or shared.get("dashboard_url") or shared.get("seen_address", "")
