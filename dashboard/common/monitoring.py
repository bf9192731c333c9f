"""The routes for monitoring: /metrics, and /healthz, which says whether the database answers."""

import asyncio
import os
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from stoker.admin.metrics import Metrics
from stoker.storage import migrations
from stoker.storage.database import Database

from .context import AdminDep

HEALTH_PATH = "/healthz"
_TIMEOUT = 1.5
_FROZEN_AFTER = 5.0
_PROBE_INTERVAL = 1.0

router = APIRouter(include_in_schema=False)


class DatabaseProbe:
    """Checks the database on a thread, one check at a time, so a frozen one blocks one thread."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._result: Future[bool] = Future()
        self._started_at = 0.0
        self._pid = 0

    async def is_healthy(self) -> bool:
        result = self._start_check(max_age=0)
        # Poll, because a callback for each request would pile up on a check that never ends.
        while not result.done() and self._age() < _TIMEOUT:
            await asyncio.sleep(0.005)
        return result.done() and result.result()

    def is_frozen(self) -> bool:
        """Whether a request would hang, and so hold one of the host's threads. This never waits."""
        return not self._start_check(_PROBE_INTERVAL).done() and self._age() > _FROZEN_AFTER

    def _age(self) -> float:
        return time.monotonic() - self._started_at

    def _start_check(self, max_age: float) -> Future[bool]:
        with self._lock:
            if self._pid != os.getpid() or (self._result.done() and self._age() >= max_age):
                self._result, self._started_at, self._pid = Future(), time.monotonic(), os.getpid()
                threading.Thread(
                    target=self._check, args=[self._result], name="stoker-health", daemon=True
                ).start()
            return self._result

    def _check(self, result: Future[bool]) -> None:
        healthy = False
        self._database.dialect.reserve_connection()
        with suppress(Exception):
            with self._database.read() as tx:
                found = migrations.inspect(tx.connection, self._database.location)
            healthy = found is not None
        result.set_result(healthy)


@router.get(HEALTH_PATH)
async def healthz(request: Request) -> JSONResponse:
    if await request.app.state.probe.is_healthy():
        return JSONResponse({"status": "ok"})
    return JSONResponse({"status": "unavailable"}, 503)


@router.get("/metrics")
def metrics(admin: AdminDep) -> Response:
    return Response(generate_latest(Metrics(admin)), media_type=CONTENT_TYPE_PLAIN_0_0_4)
