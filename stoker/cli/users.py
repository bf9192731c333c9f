"""stoker users"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from stoker.cli import output
from stoker.cli.common import with_admin
from stoker.cli.output import json_option, print_change

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.auth.accounts import Accounts
    from stoker.storage.accounts import Account

command = output.ListingGroup("users", help="Manage who signs in to the standalone dashboard.")

role_option = click.option(
    "--role", default="viewer", show_default=True, help="viewer or operator."
)


def accounts_of(admin: Admin) -> Accounts:
    from stoker.admin.auth.accounts import Accounts

    # A missing database is reported before anyone types a password.
    admin.database.prepare()
    return Accounts(admin.database, admin.actor)


def print_accounts(accounts: list[Account], as_json: bool, empty: str) -> None:
    if as_json:
        output.print_json(accounts)
    else:
        rows = ((each.name, each.role, output.local(each.created_at)) for each in accounts)
        output.print_table(("Name", "Role", "Created"), rows, empty)


@command.command("list")
@json_option
@with_admin
def list_users(admin: Admin, as_json: bool) -> None:
    """List the users. This is the default."""
    empty = "There are no users. Add one with: stoker users add NAME --role operator"
    print_accounts(accounts_of(admin).users(), as_json, empty)


@command.command()
@click.argument("name")
@role_option
@json_option
@with_admin
def add(admin: Admin, name: str, role: str, as_json: bool) -> None:
    """Add a user. The password is asked for, or read from a pipe."""
    name = accounts_of(admin).add_user(name, role, _password())
    print_change(True, as_json, f"Added {name} as {role.strip().lower()}.", "")


@command.command()
@click.argument("name")
@json_option
@with_admin
def password(admin: Admin, name: str, as_json: bool) -> None:
    """Set a user's password, which ends their sessions."""
    name = accounts_of(admin).set_password(name, _password())
    print_change(True, as_json, f"Changed the password of {name}.", "")


@command.command("role")
@click.argument("name")
@click.argument("role")
@json_option
@with_admin
def set_role(admin: Admin, name: str, role: str, as_json: bool) -> None:
    """Make a user a viewer or an operator."""
    name = accounts_of(admin).set_role(name, role)
    print_change(True, as_json, f"The role of {name} is now {role.strip().lower()}.", "")


@command.command()
@click.argument("name")
@json_option
@with_admin
def remove(admin: Admin, name: str, as_json: bool) -> None:
    """Remove a user, which ends their sessions."""
    print_change(True, as_json, f"Removed {accounts_of(admin).remove_user(name)}.", "")


def _password() -> str:
    """Never an option, which would show in the list of processes and the shell's history."""
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")
