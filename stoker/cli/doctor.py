"""stoker doctor"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from stoker.cli.common import with_admin
from stoker.cli.job_detail import follow
from stoker.cli.output import json_option, print_json, say
from stoker.errors import StorageError

if TYPE_CHECKING:
    from stoker.admin import Admin


@click.command("doctor")
@json_option
@with_admin
def command(admin: Admin, as_json: bool) -> None:
    """List everything that is wrong now, and exit with 1 if anything is."""
    from stoker.admin.views.system import Problem, Trouble

    try:
        problems = admin.attention()
    except StorageError as error:
        kind = Trouble.NO_DATABASE
        problems = [Problem(kind, f"{kind}:", "error", str(error), "", (), 0, None)]
    if as_json:
        print_json({"database": admin.database.location, "ok": not problems, "problems": problems})
    elif not problems:
        say(f"Nothing is wrong on {admin.database.location}.", fg="green")
    else:
        for problem in problems:
            colour = "red" if problem.severity == "error" else "yellow"
            say(f"{problem.severity.upper()} {problem.kind}: {problem.sentence}", fg=colour)
            for line in filter(None, [problem.remedy, *map(follow, problem.links)]):
                say(f"    {line}")
    sys.exit(1 if problems else 0)
