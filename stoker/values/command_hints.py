"""The `stoker` commands that messages advise, with the options that lead them to the database."""

import re
import shlex

_MAY_HOLD_PASSWORD = re.compile(r"postgresql://(?:[^/?]*:.*@|.*\?.*(?:pass|secret|key|%))", re.I)
#: For each database URL that this process's command line did not spell out, the app that gave it.
#: None stands for the environment or the default, which the next command finds by itself.
_sources: dict[str, str | None] = {}


def note_source(url: str, app: str | None, *, by_option: bool) -> None:
    if by_option:
        _sources.pop(url, None)
    else:
        _sources[url] = app


def command(words: str, url: str, *, name_app: bool = True, name_database: bool = True) -> str:
    """What may not be shown, such as a URL with a password, becomes a placeholder."""
    if url not in _sources:
        shown = name_database and not _MAY_HOLD_PASSWORD.match(url)
        return f"stoker {words} --database {shlex.quote(url) if shown else 'URL'}"
    if app := _sources[url]:
        return f"stoker {words} --app {shlex.quote(app) if name_app else 'MODULE:APP'}"
    return f"stoker {words}"


def server_command(url: str) -> str:
    return f"stoker server {shlex.quote(_sources.get(url) or 'MODULE:APP')}"
