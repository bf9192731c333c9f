"""The URLs in settings. Reading them loads no SQLAlchemy, which most workers never need."""

import os
import re
from importlib.util import find_spec
from pathlib import Path

from stoker.errors import ConfigurationError

_EXAMPLES = "Use sqlite:///jobs.db or postgresql://user:password@host/name."
SQLITE = "sqlite:///"
POSTGRESQL = "postgresql://"
# Each process normalises the URL again, and by then the path may hold a directory with a "?".
_OPTIONS = re.compile(r"\?(?:[^/]*|\w+=.*)$")
# A file name has no punctuation of a URL, or a mistyped URL would become a new, empty database.
_FILE_NAME = re.compile(r"(?!.*//)[^:@=]+\.(?:db|sqlite3?)", re.IGNORECASE)
_SCHEME = "[a-zA-Z0-9]+://"


def database_url(url: object) -> str:
    """The URL without its driver, and with an absolute path if it names a SQLite file."""
    if isinstance(url, os.PathLike):
        return _sqlite(os.fspath(url))
    if getattr(url, "drivername", "").startswith("sqlite"):
        # SQLAlchemy would percent-encode the path, which would then name another file.
        return _sqlite(getattr(url, "database", None) or "")
    text = url.render_as_string(False) if hasattr(url, "render_as_string") else str(url)
    if _FILE_NAME.fullmatch(text.strip()):
        return _sqlite(text.strip())
    match = re.fullmatch(r"([a-z0-9]+)(?:\+\w+)?://(.*)", text.strip(), re.IGNORECASE)
    if not match:
        # Do not quote the text: a password cannot be found and hidden in a malformed URL.
        raise ConfigurationError(f"The database URL is not of the form scheme://... {_EXAMPLES}")
    scheme, rest = match[1].lower(), match[2]
    if scheme == "sqlite":
        if rest and not rest.startswith("/"):
            raise ConfigurationError(f"A SQLite URL has three slashes before the path. {_EXAMPLES}")
        return _sqlite(_OPTIONS.sub("", rest[1:]))
    if scheme not in ("postgres", "postgresql"):
        raise ConfigurationError(
            f"The database URL names {scheme}, but Stoker runs on SQLite or PostgreSQL. {_EXAMPLES}"
        )
    if find_spec("psycopg") is None:
        raise ConfigurationError(
            "PostgreSQL needs the psycopg driver. Install Stoker with its postgres extra, "
            "or run: pip install 'psycopg[binary]'"
        )
    return POSTGRESQL + rest


def _sqlite(path: str) -> str:
    path = path.removeprefix("file:")
    if path in ("", ":memory:"):
        raise ConfigurationError(
            f"An in-memory SQLite database cannot be shared with workers. {_EXAMPLES}"
        )
    return SQLITE + str(Path(path).expanduser().resolve())


def web_address(typed: str) -> str:
    match = re.fullmatch(r"(https?)(://[^\s/?#]+\S*)", typed.strip(), re.IGNORECASE)
    if not match:
        raise ConfigurationError("It must be an address that starts with http:// or https://.")
    return match[1].lower() + match[2]


def base_address(typed: str) -> str:
    """An address to which paths are added."""
    address = web_address(typed).rstrip("/")
    if re.search("[?#]", address):
        raise ConfigurationError("It must end with its path, without ? or #.")
    return address


def path_prefix(typed: str) -> str:
    """A path with one slash before each part and none after, or "" for the root."""
    parts = [part for part in typed.strip().split("/") if part]
    if "://" in typed or any(part in (".", "..") or re.search(r"[?#\\]", part) for part in parts):
        raise ConfigurationError(f"It must be a path such as /ops/jobs, not {typed!r}.")
    return "".join(f"/{part}" for part in parts)


def alert_urls(typed: object) -> object:
    """Apprise URLs, as a list or in one text. A comma inside a URL does not split it."""
    if isinstance(typed, str):
        typed = re.split(rf"[\s,]+(?={_SCHEME})", typed.strip(", \t\r\n"))
    if not isinstance(typed, list | tuple):
        return typed
    urls = [url for each in typed if (url := str(each).strip())]
    for position, url in enumerate(urls, 1):
        if not re.match(_SCHEME, url):
            raise ConfigurationError(f"URL number {position} does not start with service://.")
    if urls and find_spec("apprise") is None:
        raise ConfigurationError("Alerts need Apprise. Install Stoker with its alerts extra.")
    return urls
