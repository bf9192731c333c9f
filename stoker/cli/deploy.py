"""The commands for deployment scripts: `migrate` and `health`."""

from __future__ import annotations

import logging
import socket
import sys
import threading
from typing import TYPE_CHECKING

import click

from stoker.cli import common
from stoker.cli.common import AdminCommand, app_option, database_option, json_option
from stoker.cli.output import print_result
from stoker.errors import StorageError

if TYPE_CHECKING:
    from stoker.admin import Admin


@click.command()
@click.argument("named", metavar="[MODULE:APP]", required=False)
@common.options(database_option, app_option, json_option)
def migrate(named: str | None, database: str | None, target: str | None, as_json: bool) -> None:
    """Create Stoker's tables, or bring them up to date."""
    from stoker.runtime import logs
    from stoker.storage.database import Database
    from stoker.storage.migrations import HEAD

    opened = Database(
        common.settings_for(named or target, database).url, migrate=True, patient=True
    )
    # An upgrade can take long, so say on stderr what it is doing.
    logging.basicConfig(format="%(message)s")
    logs.keep_own_loggers_enabled()
    logging.getLogger("stoker").setLevel(logging.INFO)
    opened.prepare()
    opened.build_indexes()
    location = opened.location
    print_result({"database": location, "revision": HEAD}, f"{location} is up to date.")


@click.command(cls=AdminCommand)
def health(admin: Admin) -> None:
    """Exit with 0 if a server on this host is sending heartbeats. For container health checks."""
    host = socket.gethostname()
    answer = {"healthy": False, "reason": f"{admin.database.location} does not answer."}

    def check() -> None:
        try:
            alive = [each.name for each in admin.servers(gone=0) if each.status == "alive"]
        except StorageError as error:
            answer.update(reason=str(error))
        else:
            here = [name for name in alive if name.rpartition(":")[0] == host]
            reason = f"{', '.join(here)} is alive." if here else f"No server on {host} is alive."
            answer.update(healthy=bool(here), reason=reason)

    # The check runs on a thread, since a frozen database neither answers nor hangs up.
    checker = threading.Thread(target=check, daemon=True)
    checker.start()
    checker.join(3)
    print_result(answer, str(answer["reason"]))
    sys.exit(0 if answer["healthy"] else 1)
