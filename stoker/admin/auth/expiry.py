"""Removing expired sessions, sign-in links and counts of failed sign-ins."""

from __future__ import annotations

from stoker.storage import accounts
from stoker.storage.database import Database


def remove_expired_sign_ins(database: Database) -> None:
    with database.read() as tx:
        if not accounts.has_expired(tx):
            return
    with database.write() as tx:
        if tx.try_lock("sign-ins"):
            accounts.remove_expired(tx)
