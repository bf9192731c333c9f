"""The `stoker` commands that messages advise, with the options that lead them to the database."""

import re
import shlex
from typing import NamedTuple

_MAY_HOLD_PASSWORD = re.compile(r"postgresql://(?:[^/?]*:.*@|.*\?.*(?:pass|secret|key|%))", re.I)


class _Source(NamedTuple):
    #: The app that the command line named. The next command finds any other source by itself.
    app: str | None
    #: What runs a command in the project that names the app.
    program: str | None


#: Where each database URL came from, unless this process's command line spelled it out.
_sources: dict[str, _Source] = {}


def note_source(
    url: str, app: str | None = None, *, program: str | None = None, by_option: bool = False
) -> None:
    if by_option:
        _sources.pop(url, None)
    else:
        # A factory's arguments may hold a password.
        is_secret = re.search(r"\(.*(?:@|pass|secret|key|token)", app or "", re.I)
        _sources[url] = _Source("MODULE:APP" if is_secret else app, program)


def is_from_app(url: str) -> bool:
    return any(_sources.get(url, ()))


def command(words: str, url: str, *, name_app: bool = True, name_database: bool = True) -> str:
    """What may not be shown, such as a URL with a password, becomes a placeholder."""
    if url not in _sources:
        shown = name_database and not _MAY_HOLD_PASSWORD.match(url)
        return f"stoker {words} --database {shlex.quote(url) if shown else 'URL'}"
    app, program = _sources[url]
    if app:
        return f"stoker {words} --app {shlex.quote(app) if name_app else 'MODULE:APP'}"
    return f"{program or 'stoker'} {words}"


def server_command(url: str) -> str:
    app, program = _sources.get(url, (None, None))
    return f"{program} server" if program else f"stoker server {shlex.quote(app or 'MODULE:APP')}"
