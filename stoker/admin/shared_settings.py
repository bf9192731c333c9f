"""The settings that all watchers go by. With different ones, each would undo the other's work."""

from __future__ import annotations

from typing import Any

from pydantic_core import to_jsonable_python

from stoker.admin import secret_names
from stoker.settings import Settings
from stoker.storage import alerts
from stoker.storage.database import Database
from stoker.storage.transaction import Transaction

_RULES = ("overdue_after", "alert_queue_age", "alert_retention")
#: What an app's code sets, and a dashboard or a command may therefore not have been given.
_OF_THE_APP = ("overdue_after",)
_DEFAULTS: dict[str, Any] = to_jsonable_python(
    {name: Settings.model_fields[name].default for name in _RULES}
) | {"dashboard_url": None}


class Agreement:
    """A value that was set outranks a default. Of two that were set, the later start wins."""

    def __init__(self, database: Database, settings: Settings, *, of_server: bool) -> None:
        self._database = database
        self._of_server = of_server
        self._settings = self._agreed = settings
        self._own: dict[str, Any] = to_jsonable_python(
            {name: getattr(settings, name) for name in _RULES}
        ) | {"dashboard_url": settings.public_url}
        self._stored: dict[str, Any] | None = None
        self._address: str | None = None

    def reach(self, shared: dict[str, Any], seen_address: str | None) -> Settings:
        stored = _DEFAULTS | shared
        wanted = {name: self._wanted(name, stored[name]) for name in _DEFAULTS}
        offer = {name: value for name, value in wanted.items() if value != stored[name]}
        offer |= secret_names.to_store(
            self._settings, shared, of_server=self._of_server, starting=self._stored is None
        )
        if seen_address not in (None, self._address, stored.get("seen_address")):
            offer["seen_address"] = seen_address
        if offer:
            with self._database.write() as tx:
                alerts.share_settings(tx, offer)
        self._address = seen_address
        if (stored := stored | offer) != self._stored:
            self._stored = stored
            rules = {name: stored[name] for name in _RULES}
            rules["secret_names"] = secret_names.all_of(self._settings, stored)
            self._agreed = self._settings.model_copy(update=rules)
        return self._agreed

    def _wanted(self, name: str, stored: Any) -> Any:
        own, default, starting = self._own[name], _DEFAULTS[name], self._stored is None
        # Someone must restore defaults, or a removed setting would last for ever.
        has_last_word = self._of_server if name in _OF_THE_APP else self._settings.alert_urls
        if stored == default or (starting and has_last_word):
            return own
        return own if starting and own != default else stored


def agreed(tx: Transaction, settings: Settings) -> Settings:
    """The watchers' rules, for a process that only reads."""
    shared = alerts.shared_settings(tx)
    return settings.model_copy(update={name: shared[name] for name in _RULES if name in shared})


def dashboard_address(tx: Transaction, settings: Settings) -> str:
    shared = alerts.shared_settings(tx)
    return settings.public_url or shared.get("dashboard_url") or shared.get("seen_address", "")
