"""stoker users and stoker tokens"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import click

from stoker.cli import output
from stoker.cli.common import AdminGroup, advised
from stoker.cli.output import local_time

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.auth.accounts import Accounts
    from stoker.storage.accounts import Account

users = AdminGroup("users", help="Manage who signs in to the standalone dashboard.")
tokens = AdminGroup("tokens", help="Manage bearer tokens for the JSON API.")

_ADD_OPERATOR = "users add NAME --role operator"

role_option = partial(click.option, "--role", default="viewer", show_default=True)


@users.command("list")
def list_users(admin: Admin) -> None:
    """List the users. This is the default."""
    empty = f"There are no users. Add one with: {advised(_ADD_OPERATOR)}"
    _print_accounts(_accounts(admin).users(), empty)


@users.command(may_be_first=True)
@click.argument("name")
@role_option(help="viewer or operator.")
def add(admin: Admin, name: str, role: str) -> None:
    """Add a user. The password is asked for, or read from a pipe."""
    with _announcing_lockout(admin, name, role):
        name = _accounts(admin).add_user(name, role, _password())
        output.print_change(True, f"Added {name} as {role.strip().lower()}.")


@users.command()
@click.argument("name")
def password(admin: Admin, name: str) -> None:
    """Set a user's password, which ends their sessions."""
    name = _accounts(admin).set_password(name, _password())
    output.print_change(True, f"Changed the password of {name}.")


@users.command("role")
@click.argument("name")
@click.argument("role")
def set_role(admin: Admin, name: str, role: str) -> None:
    """Make a user a viewer or an operator."""
    with _announcing_lockout(admin, name, role):
        name = _accounts(admin).set_role(name, role)
        output.print_change(True, f"The role of {name} is now {role.strip().lower()}.")


@users.command()
@click.argument("name")
def remove(admin: Admin, name: str) -> None:
    """Remove a user, which ends their sessions."""
    with _announcing_lockout(admin, name, None):
        output.print_change(True, f"Removed {_accounts(admin).remove_user(name)}.")


@tokens.command("list")
def list_tokens(admin: Admin) -> None:
    """List the tokens' names. This is the default."""
    empty = f"There are no tokens. Create one with: {advised('tokens create NAME')}"
    _print_accounts(_accounts(admin).tokens(), empty)


@tokens.command(may_be_first=True)
@click.argument("name")
@role_option(help="viewer, operator, or enqueuer: it only enqueues and reads its jobs' outcomes.")
def create(admin: Admin, name: str, role: str) -> None:
    """Create a token and print it. It cannot be shown again."""
    token = _accounts(admin).create_token(name, role)
    output.print_result({"token": token}, token)
    if not output.wants_json():
        output.print_note("Keep it now: only its hash is stored.")


@tokens.command()
@click.argument("name")
def revoke(admin: Admin, name: str) -> None:
    """Revoke a token, with immediate effect."""
    output.print_change(True, f"Revoked {_accounts(admin).revoke_token(name)}.")


def _accounts(admin: Admin) -> Accounts:
    from stoker.admin.auth.accounts import Accounts

    # A missing database is reported before anyone types a password.
    admin.database.prepare()
    return Accounts(admin.database, admin.actor)


@contextmanager
def _announcing_lockout(admin: Admin, name: str, role: str | None) -> Iterator[None]:
    """Ask a person first. A script goes on, because its next line may add the operator."""
    reason = None if admin.settings.oidc_operators else _accounts(admin).lockout(name, role)
    if reason and _is_interactive():
        question = f"{reason} Nobody could then sign in as an operator. Go on?"
        click.confirm(output.escape(question), abort=True, err=True)
    yield
    if reason:
        warning = f"{reason} Nobody can sign in as an operator now, unless by single sign-on."
        output.echo(f"{warning}\nAdd one with: {advised(_ADD_OPERATOR)}", err=True, fg="yellow")


def _is_interactive() -> bool:
    return sys.stdin.isatty()


def _print_accounts(accounts: list[Account], empty: str) -> None:
    rows = ((each.name, each.role, local_time(each.created_at)) for each in accounts)
    output.print_list(accounts, ("Name", "Role", "Created"), rows, empty)


def _password() -> str:
    """A password is never an option, because it would show in `ps` and the shell's history."""
    if _is_interactive():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")
