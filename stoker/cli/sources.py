"""Noticing that a project's Python files have changed."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import watchfiles

_NOT_SOURCE = {"__pycache__", "node_modules", "site-packages", "dist-packages"}
#: A folder with one of these is a Python environment.
_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}
#: A look with no event finds what was saved while the watcher was being set up.
_LOOK_AFTER_MS = 5000


def source_folders() -> list[Path]:
    """The working directory, and the folders on the Python path that are not Python's own."""
    python = {Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)}
    installed = {prefix / name for prefix in python for name in ("bin", "lib", "lib64")}
    folders = {Path.cwd()} | {
        folder
        for folder in (Path(entry).resolve() for entry in sys.path)
        if folder.is_dir()
        and _NOT_SOURCE.isdisjoint(folder.parts)
        and installed.isdisjoint([folder, *folder.parents])
    }
    return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))


def changes(folders: list[Path]) -> Iterator[list[Path]]:
    """Yield an empty list at once, and then the files that each save has changed."""
    before = _versions(folders)
    yield []
    # An event only prompts a look, since there is none for the files in a folder that was moved.
    for _ in watchfiles.watch(
        *folders,
        watch_filter=lambda _, path: _may_matter(Path(path)),
        debounce=400,
        rust_timeout=_LOOK_AFTER_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    ):
        now = _versions(folders)
        changed = sorted({file for file, _ in before.items() ^ now.items()})
        before = now
        if changed:
            yield changed


def forget_bytecode(file: Path) -> None:
    """Python takes bytecode for current if its source has the same size and second as before."""
    cache = file.parent / "__pycache__"
    if sys.pycache_prefix:
        cache = Path(sys.pycache_prefix, *file.parent.parts[1:])
    for compiled in cache.glob(f"{file.stem}.*.pyc"):
        with suppress(OSError):
            compiled.unlink()


def _may_matter(path: Path) -> bool:
    return path.suffix == ".py" or not (path.suffix or path.name in _NOT_SOURCE or path.is_file())


def _versions(folders: list[Path]) -> dict[Path, tuple[int, int, int]]:
    versions = {}
    for root in folders:
        for folder, inner, names in os.walk(root):
            if Path(folder) != root and not _ENVIRONMENT.isdisjoint([*inner, *names]):
                inner.clear()
                continue
            inner[:] = filter(_is_source, inner)
            for name in names:
                if name.endswith(".py") and _is_source(name):
                    with suppress(OSError):
                        stat = (file := Path(folder, name)).stat()
                        versions[file] = (stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size)
    return versions


def _is_source(name: str) -> bool:
    return not name.startswith(".") and name not in _NOT_SOURCE
