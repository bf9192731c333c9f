"""/healthz: whether the database answers."""

from __future__ import annotations

import asyncio
import os
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse

from stoker.storage import migrations
from stoker.storage.database import Database

PATH = "/healthz"
_PATIENCE = 1.5
_FROZEN_AFTER = 5.0
_PROBE_INTERVAL = 1.0

router = APIRouter(include_in_schema=False)


class Probe:
    """One question to the database at a time, on a thread that a frozen database may keep."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._answer: Future[bool] = Future()
        self._asked_at = 0.0
        self._pid = 0

    async def is_healthy(self) -> bool:
        answer = self._ask(unless_within=0)
        # Polled, since a callback for each request would pile up on an answer that never comes.
        while not answer.done() and self._age() < _PATIENCE:
            await asyncio.sleep(0.005)
        return answer.done() and answer.result()

    def is_frozen(self) -> bool:
        """Never waits. A request let through now would hold one of the host's threads."""
        return not self._ask(_PROBE_INTERVAL).done() and self._age() > _FROZEN_AFTER

    def _age(self) -> float:
        return time.monotonic() - self._asked_at

    def _ask(self, unless_within: float) -> Future[bool]:
        with self._lock:
            if self._pid != os.getpid() or (self._answer.done() and self._age() >= unless_within):
                self._answer, self._asked_at, self._pid = Future(), time.monotonic(), os.getpid()
                threading.Thread(
                    target=self._read, args=[self._answer], name="stoker-health", daemon=True
                ).start()
            return self._answer

    def _read(self, answer: Future[bool]) -> None:
        healthy = False
        with suppress(Exception):
            with self._database.read() as tx:
                found = migrations.inspect(tx.connection, self._database.location)
            healthy = found is not None
        answer.set_result(healthy)


@router.get(PATH)
async def healthz(request: Request) -> JSONResponse:
    if await request.app.state.probe.is_healthy():
        return JSONResponse({"status": "ok"})
    return JSONResponse({"status": "unavailable"}, 503)
