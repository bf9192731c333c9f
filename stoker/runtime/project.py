"""The app that a project names under `[tool.stoker]` in its pyproject.toml."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stoker.errors import ConfigurationError

EXAMPLE = '[tool.stoker]\napp = "myapp:app"'


class Project(NamedTuple):
    #: "module:app" or "module:factory()".
    target: str
    directory: Path
    #: What a user types to run a command in this project.
    program: str = "stoker"

    def add_to_path(self) -> None:
        """Let the project's modules be imported, also from a src/ layout."""
        folders = (self.directory, self.directory / "src")
        sys.path[:0] = [str(folder) for folder in folders if folder.is_dir()]

    def enter(self) -> None:
        """Work from the project's folder, so that the app's relative paths have one meaning."""
        os.chdir(self.directory)
        self.add_to_path()


def find_project(start: Path) -> Project | None:
    """The nearest folder, from `start` upward, whose pyproject.toml has `[tool.stoker]`."""
    for directory in (start, *start.parents):
        if target := _target_in(directory / "pyproject.toml"):
            return Project(target, directory)
        # Anyone can put a file in a folder such as /tmp, and the code that it names would be run.
        with suppress(OSError):
            if directory.parent.stat().st_mode & stat.S_ISVTX:
                break
    return None


def _target_in(file: Path) -> str | None:
    try:
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return None
    # A file that only other tools read is not for Stoker to judge.
    if "stoker" not in text.lower():
        return None
    import tomllib

    try:
        tools = tomllib.loads(text).get("tool")
    except tomllib.TOMLDecodeError as error:
        raise ConfigurationError(f"{file} is not valid TOML: {error}.") from None
    for name, table in tools.items() if isinstance(tools, dict) else ():
        if name.lower() == "stoker":
            return _checked_target(table, f"[tool.stoker] in {file}")
    return None


def _checked_target(table: object, place: str) -> str:
    target = table.get("app") if isinstance(table, dict) else None
    if isinstance(table, dict) and (unknown := sorted(table.keys() - {"app"})):
        raise ConfigurationError(
            f"{place} takes only the key app, not {', '.join(unknown)}. "
            "Give settings to Stoker(), or as STOKER_* variables."
        )
    if not isinstance(target, str) or not target.strip():
        raise ConfigurationError(f"{place} must name the app in a string, as in:\n\n{EXAMPLE}")
    return target
