"""`stoker demo`: two real servers on a throwaway database, one of which is killed now and then."""

import logging
import os
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from stoker.admin import Admin
from stoker.admin.views.jobs import Code
from stoker.errors import StorageError
from stoker.server.embedded import EmbeddedServer
from stoker.settings import Settings
from stoker.storage.database import Database

log = logging.getLogger("stoker")

_RUN_AT_ONCE = ("large order", "sync prices", "import catalogue", "newsletter", "chase invoices")
_FIRST_KILL_AFTER = 12
_KILL_EVERY = 60


@contextmanager
def running_demo() -> Iterator[Settings]:
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="stoker-demo-"))
        # Use only defaults, because the environment may name a real database and real alert URLs.
        for name in [name for name in os.environ if name.startswith("STOKER_")]:
            del os.environ[name]
        settings = Settings.load(
            database_url=Path(directory, "shop.db"), name="shop", environment="demo", workers=4
        )
        # Logs of the staged failures would scroll the dashboard's address off the screen.
        # Shutdown waits for no job, because the database is deleted afterwards.
        quiet = settings.changed(log_level="critical", shutdown_timeout=0)
        servers = [
            stack.enter_context(EmbeddedServer("stoker.demo.shop:app", quiet)) for _ in range(2)
        ]
        admin = Admin(Database(settings.url, migrate=False), settings)
        for name in _RUN_AT_ONCE:
            admin.trigger_recurring(name)
        admin.run_task("shop.take_large_order", {"approved": True})
        stopping = threading.Event()
        stack.callback(stopping.set)
        threading.Thread(
            target=_kill_periodically, args=[admin, servers, stopping], daemon=True
        ).start()
        threading.Thread(target=_announce_order, args=[admin, stopping], daemon=True).start()
        yield settings


def _announce_order(admin: Admin, stopping: threading.Event) -> None:
    while not stopping.wait(1):
        with suppress(StorageError):
            for job in admin.search("task:fulfil_order", "awaiting"):
                if job.diagnosis and job.diagnosis.code is Code.AWAITING_SIGNAL:
                    log.info("Job %d is an order that you can approve. See Awaiting.", job.id)
                    return


def _kill_periodically(
    admin: Admin, servers: list[EmbeddedServer], stopping: threading.Event
) -> None:
    pause = _FIRST_KILL_AFTER
    while not stopping.wait(pause):
        pause = 1
        with suppress(StorageError, ProcessLookupError):
            # Kill a server that is running a long job, so that there is a job to rescue.
            busy = [
                job.server.name
                for job in admin.search("task:import_catalogue", "processing")
                if job.server
            ]
            for pid in [server.pid for server in servers]:
                if pid and any(name.endswith(f":{pid}") for name in busy):
                    os.kill(pid, signal.SIGKILL)
                    log.info("Killed the server with process id %d. Watch Processing.", pid)
                    pause = _KILL_EVERY
                    break
