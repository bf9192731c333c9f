"""stoker tokens"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from stoker.cli import output
from stoker.cli.common import with_admin
from stoker.cli.output import json_option
from stoker.cli.users import accounts_of, print_accounts, role_option

if TYPE_CHECKING:
    from stoker.admin import Admin

command = output.ListingGroup("tokens", help="Manage bearer tokens for the standalone dashboard.")


@command.command("list")
@json_option
@with_admin
def list_tokens(admin: Admin, as_json: bool) -> None:
    """List the tokens' names. This is the default."""
    empty = "There are no tokens. Create one with: stoker tokens create NAME"
    print_accounts(accounts_of(admin).tokens(), as_json, empty)


@command.command()
@click.argument("name")
@role_option
@json_option
@with_admin
def create(admin: Admin, name: str, role: str, as_json: bool) -> None:
    """Create a token and print it, this once."""
    token = accounts_of(admin).create_token(name, role)
    if as_json:
        output.print_json({"token": token})
    else:
        output.say(token)
        output.say("Keep it now: only its hash is stored.", err=True, dim=True)


@command.command()
@click.argument("name")
@json_option
@with_admin
def revoke(admin: Admin, name: str, as_json: bool) -> None:
    """Make a token useless, at once."""
    output.print_change(True, as_json, f"Revoked {accounts_of(admin).revoke_token(name)}.", "")
