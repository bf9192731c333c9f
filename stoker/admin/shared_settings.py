"""The settings that processes share through the database.

A dashboard or a command may have only the database's URL, and must still hide the app's secrets.
And alert watchers with different thresholds would keep undoing each other's work.
"""

from collections.abc import Mapping
from typing import Any

from stoker.redaction.redactor import DEFAULT_SECRET_NAMES
from stoker.settings import Settings
from stoker.storage import alerts, secret_names
from stoker.storage.database import Database
from stoker.storage.transaction import Transaction

_THRESHOLDS = ("overdue_after", "alert_queue_age", "alert_retention")
_DEFAULTS = {name: Settings.model_fields[name].default for name in (*_THRESHOLDS, "dashboard_url")}


class SharedSettings:
    """A value that was set outranks a default. Of two that were set, the later start wins."""

    def __init__(self, database: Database, settings: Settings, *, in_server: bool) -> None:
        self._database = database
        self._settings = settings
        self._in_server = in_server
        self._is_starting = True
        self.has_own_secret_names = settings.secret_names != DEFAULT_SECRET_NAMES
        #: Where an operator last opened this dashboard. Links use it if `dashboard_url` is not set.
        self.seen_address: str | None = None
        self._published_address: str | None = None

    def publish(self) -> None:
        """Store those of this process's values that outrank the stored ones."""
        with self._database.read() as tx:
            stored = _DEFAULTS | alerts.shared_settings(tx)
            secret_lists = self._changed_secret_names(tx, stored)
        wanted = {name: self._winning_value(name, stored[name]) for name in _DEFAULTS}
        changes = {name: value for name, value in wanted.items() if value != stored[name]}
        changes |= secret_lists
        address = self.seen_address
        if address not in (None, self._published_address, stored.get("seen_address")):
            changes["seen_address"] = address
        if changes:
            with self._database.write() as tx:
                alerts.share_settings(tx, changes)
        self._published_address, self._is_starting = address, False

    def _winning_value(self, name: str, stored: Any) -> Any:
        own = getattr(self._settings, "public_url" if name == "dashboard_url" else name)
        # Some process must restore the default, or a removed setting would last for ever. That
        # falls to one that would have been given the setting, if it were still set.
        restores_default = self._in_server if name == "overdue_after" else self._settings.alert_urls
        replaces_stored = self._is_starting and (own != _DEFAULTS[name] or restores_default)
        return own if replaces_stored or stored == _DEFAULTS[name] else stored

    def _changed_secret_names(
        self, tx: Transaction, stored: Mapping[str, Any]
    ) -> dict[str, list[str]]:
        """Each app has its own list, which only the start of one of its servers can shorten."""
        key = (
            secret_names.app_key(self._settings) if self._in_server else secret_names.DASHBOARDS_KEY
        )
        own, before = self._settings.secret_names, stored.get(key, [])
        # A dashboard that was given no list must not bring back the defaults that an app replaced.
        if not self._in_server and not self.has_own_secret_names:
            own = ()
        wanted = list(dict.fromkeys(own if self._is_starting else [*before, *own]))
        changes = secret_names.kept_for_old_jobs(tx, stored, set(before).difference(wanted))
        return changes if wanted == before else changes | {key: wanted}


def with_shared_settings(tx: Transaction, settings: Settings) -> Settings:
    """These settings, with the thresholds that all processes share in place of their own."""
    stored = alerts.shared_settings(tx)
    thresholds = {name: stored[name] for name in _THRESHOLDS if name in stored}
    return settings.model_copy(update=thresholds)


def all_secret_names(
    settings: Settings, stored: Mapping[str, Any], job_id: int = 0
) -> tuple[str, ...]:
    """This process's secret names and those of all the others, so that none reveals a secret."""
    return tuple(dict.fromkeys([*settings.secret_names, *secret_names.among(stored, job_id)]))


def dashboard_address(tx: Transaction, settings: Settings) -> str:
    stored = alerts.shared_settings(tx)
    return settings.public_url or stored.get("dashboard_url") or stored.get("seen_address", "")
