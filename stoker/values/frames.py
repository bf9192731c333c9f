"""Telling the frames of an app's own code from those of its libraries."""

import re
import threading
from functools import lru_cache
from pathlib import Path

_STOKER = f"{Path(__file__).parents[1]}/"
_STANDARD = f"{Path(threading.__file__).parent}/"
_LIBRARY = re.compile(r"^<|/(site|dist)-packages/|/lib(32|64)?/python\d+\.\d+t?/")


@lru_cache(maxsize=1024)
def is_standard_library(filename: str) -> bool:
    """For frames of this process only."""
    return filename.startswith(_STANDARD) and "-packages/" not in filename


def is_library(filename: str) -> bool:
    """Judged by the path alone, since a dashboard shows frames from other machines."""
    if "/stoker/demo/" in filename:  # An app that happens to ship inside Stoker.
        return False
    return filename.startswith(_STOKER) or _LIBRARY.search(filename) is not None
