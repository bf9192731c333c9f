"""A program that imports the app line by line, to print where each of its hazards was made."""

import json
import os
import sys
import sysconfig
from pathlib import Path
from types import FrameType
from typing import Any

from stoker.runtime import context
from stoker.worker.launch import load_launched_app
from stoker.worker.preload import hazards
from stoker.worker.preload.inheritance import Inheritance

_LIBRARIES = ("<", str(Path(__file__).parents[2]), *map(sysconfig.get_path, ("stdlib", "purelib")))


class _Tracer:
    def __init__(self) -> None:
        self.origins: dict[hazards.Resource, str] = {}
        self._known = hazards.resources()
        #: The current line in each of the app's own frames.
        self._lines: list[str] = []

    def __call__(self, frame: FrameType, event: str, _argument: Any) -> Any:
        path = frame.f_code.co_filename
        if path.startswith(_LIBRARIES) or "-packages/" in path:
            return None
        known, self._known = self._known, hazards.resources()
        if self._lines:
            self.origins |= dict.fromkeys(self._known - known, self._lines[-1])
        if event != "call":
            del self._lines[-1:]
        if event != "return":
            self._lines.append(f", from {path}, line {frame.f_lineno}")
        return self


def main() -> None:
    answer = os.dup(1)
    os.dup2(2, 1)
    context.process.is_worker = True
    before, tracer = hazards.resources(), _Tracer()
    sys.settrace(tracer)
    load_launched_app()
    sys.settrace(None)
    found = hazards.find(before, Inheritance())
    located = [what + tracer.origins.get(each, "") for each, what in found.items()]
    os.write(answer, json.dumps(located).encode())


if __name__ == "__main__":
    try:
        main()
    finally:
        os._exit(0)
