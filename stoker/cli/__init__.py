"""The `stoker` command. Commands import what they need when they run, so that help is instant."""

import errno
import os
import re
import shlex
import sys
from typing import Any

import click

from stoker.cli import (
    accounts,
    alerts,
    audit,
    batches,
    deploy,
    jobs,
    output,
    queues,
    recurring,
    serve,
    servers,
    status,
    tasks,
)
from stoker.errors import StokerError

_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF)


class _RootGroup(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().main(*args, **kwargs)
        except OSError as error:
            if error.errno not in _CANNOT_WRITE or error.filename:
                raise
            # Otherwise Python would flush the rest again at exit, and print a second error.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            sys.exit(f"Error: The output could not be written: {error.strerror}.")

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except StokerError as error:
            raise click.ClickException(output.escape(error)) from None
        except click.UsageError as error:
            if found := re.search(r"extra argument \(([\w.]+:\w+(\(.*\))?)\)", error.message):
                advice = f"To name your app, write --app {shlex.quote(found[1])}"
                raise click.UsageError(f"{error.message}. {advice}", error.ctx) from None
            raise
        finally:
            # Flush before exit, while a failure can be reported and click handles a closed pipe.
            if sys.stdout:
                sys.stdout.flush()


@click.group(cls=_RootGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="stoker")
def main() -> None:
    """Background jobs in SQLite or PostgreSQL, with a dashboard that says why each one waits."""


for command in (
    serve.demo,
    serve.run,
    serve.server,
    serve.dashboard,
    deploy.migrate,
    deploy.health,
    status.doctor,
    status.status,
    jobs.group,
    queues.group,
    tasks.group,
    servers.group,
    recurring.group,
    batches.group,
    audit.audit,
    alerts.group,
    accounts.users,
    accounts.tokens,
):
    main.add_command(command)
