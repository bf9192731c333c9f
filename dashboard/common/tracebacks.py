"""Splitting a traceback or a stack into the parts that a page styles differently."""

import re
from itertools import groupby
from typing import Literal, NamedTuple

from stoker.values.frames import is_library
from stoker.values.text import trim

Kind = Literal["app", "library", "error", "heading", "chain"]

# An exception group indents its members with a margin of bars and spaces.
_FRAME = re.compile(r'([ |]*)File "(.*)", line \d')
_HEADING = re.compile(r"[ |+]*((Exception Group )?Traceback \(|\+?-+)")
_CHAIN = re.compile(r"[ |]*(The above exception was|During handling of the above)")
_CARETS = re.compile(r"\n[ |]+[~^]+$", re.MULTILINE)
_ABRIDGED_FRAMES = 3
_ABRIDGED_PART = 240


class Section(NamedTuple):
    kind: Kind
    text: str
    frames: int = 0


def sections(traceback: str) -> list[Section]:
    """Split a traceback, merging neighbouring parts of one kind into one section."""
    merged = []
    for kind, group in groupby(_parts(traceback), key=lambda part: part.kind):
        parts = list(group)
        text = "\n".join(part.text for part in parts).strip("\n")
        if text:
            merged.append(Section(kind, text, sum(part.frames for part in parts)))
    return merged


def abridged(traceback: str) -> list[Section]:
    """Keep only the last exception: the app's last frames, the frame that raised, and the error."""
    parts = _parts(_CARETS.sub("", traceback))
    chained = [index for index, part in enumerate(parts) if part.kind == "chain"]
    parts = parts[max(chained, default=0) :]
    frames = [index for index, part in enumerate(parts) if part.frames]
    if not frames:
        return [Section("error", trim(traceback, _ABRIDGED_PART))]
    *earlier, raising = frames
    own = [index for index in earlier if parts[index].kind == "app"][1 - _ABRIDGED_FRAMES :]
    error = Section("error", "\n".join(part.text for part in parts[raising + 1 :]))
    kept = [*(parts[index] for index in own), parts[raising], error]
    return [part._replace(text=trim(part.text, _ABRIDGED_PART)) for part in kept if part.text]


def _parts(traceback: str) -> list[Section]:
    """Make one section for each frame with its source lines, and one for each other line."""
    parts: list[Section] = []
    source_margin = None
    for line in traceback.splitlines():
        if frame := _FRAME.match(line):
            parts.append(Section("library" if is_library(frame[2]) else "app", line, 1))
            source_margin = f"{frame[1]} "
        elif source_margin and line.startswith(source_margin):
            parts[-1] = parts[-1]._replace(text=f"{parts[-1].text}\n{line}")
        else:
            source_margin = None
            parts.append(Section(_kind_of(line), line))
    return parts


def _kind_of(line: str) -> Kind:
    if _CHAIN.match(line):
        return "chain"
    return "heading" if _HEADING.match(line) else "error"
