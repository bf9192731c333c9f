"""Static files. Their URLs carry a hash of their content, so browsers can cache them for good."""

import hashlib
from functools import lru_cache
from pathlib import Path

from starlette.datastructures import QueryParams
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

PREFIX = "/static/"
DIRECTORY = Path(__file__).parents[2] / "static"


def version(name: str) -> str:
    path = DIRECTORY / name
    return _digest(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=256)
def _digest(path: Path, _modified: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12]


class Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        # During a deploy, an old replica may get the new URL. Its old file must not be cached.
        current = QueryParams(scope["query_string"]).get("v") == version(path)
        response.headers["Cache-Control"] = "max-age=31536000, immutable" if current else "no-cache"
        return response
