"""Reading Stoker's settings, and the URL of its database, from Django's settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections

from stoker.django.project_app import ProjectApp
from stoker.errors import ConfigurationError
from stoker.values import urls

_ADVICE = 'Give the jobs a database of their own: STOKER = {"database_url": "postgresql://..."}.'


def configure(app: ProjectApp) -> str:
    """Give the app its settings, and return the alias of the database that it shares."""
    alias, keywords = _stoker_setting()
    try:
        app.configure(**keywords)
    except ConfigurationError as error:
        raise ConfigurationError(f"In Django's STOKER setting: {error}") from None
    if not app.names_database:
        try:
            app.configure(url_of(alias))
        except ConfigurationError as error:
            # Commands such as collectstatic must work without a database.
            app.refuse_without_database(str(error))
    return alias


def _stoker_setting() -> tuple[str, dict[str, Any]]:
    """The alias that STOKER names, and its other entries as keywords."""
    given = getattr(settings, "STOKER", None) or {}
    if not isinstance(given, Mapping):
        raise ConfigurationError('STOKER must be a dictionary, such as {"workers": 4}.')
    keywords: dict[str, Any] = {}
    for key, value in given.items():
        if keywords.setdefault(name := str(key).strip().lower(), value) != value:
            raise ConfigurationError(f"STOKER gives two values for {name}.")
    # An unset variable often arrives as an empty text.
    keywords = {name: value for name, value in keywords.items() if value != ""}
    alias = keywords.pop("database", None) or DEFAULT_DB_ALIAS
    if not isinstance(alias, str) or alias.strip() not in connections:
        raise ConfigurationError(
            f'STOKER["database"] must be an alias in DATABASES: {", ".join(connections)}. '
            'A URL goes in STOKER["database_url"].'
        )
    return alias.strip(), keywords


def url_of(alias: str) -> str:
    """It does not connect. The vendor is asked, since many engines wrap one of Django's."""
    connection = connections[alias]
    if connection.vendor == "postgresql":
        return _postgres_url(connection.settings_dict)
    if connection.vendor != "sqlite":
        kind = "not set" if connection.vendor == "unknown" else connection.display_name
        raise ConfigurationError(
            f"Stoker runs on SQLite or PostgreSQL, but DATABASES[{alias!r}] is {kind}. {_ADVICE}"
        )
    name = str(connection.settings_dict["NAME"] or ":memory:")
    if ":memory:" in name or "mode=memory" in name:
        raise ConfigurationError(
            f"DATABASES[{alias!r}] is in memory, where no worker can reach it. {_ADVICE}"
        )
    path = unquote(urlsplit(name).path) if name.startswith("file:") else name
    return urls.database_url(Path(path))


def _postgres_url(database: Mapping[str, Any]) -> str:
    # This explains a missing driver, as in a project that has only psycopg2.
    base = urls.database_url(urls.POSTGRESQL)
    from psycopg.pq import Conninfo

    known = {each.keyword.decode() for each in Conninfo.get_defaults()}
    given = {"dbname": database["NAME"]} | database["OPTIONS"]
    for name in ("user", "password", "host", "port"):
        given[name] = database[name.upper()] or given.get(name)
    if role := given.get("assume_role"):
        escaped = role.replace("\\", "\\\\").replace(" ", "\\ ")
        given["options"] = f"{given.get('options', '')} -c role={escaped}".strip()
    # The rest, such as `pool`, are for Django or psycopg.
    options = {name: value for name, value in given.items() if name in known and value is not None}
    user, password, name = (
        quote(str(options.pop(each, "")), safe="") for each in ("user", "password", "dbname")
    )
    return f"{base}{user}{password and ':'}{password}@/{name}?{urlencode(options, quote_via=quote)}"
