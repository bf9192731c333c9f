"""Making enqueues part of Django's transactions."""

from stoker.app import Stoker


def join_transactions(app: Stoker, alias: str) -> None:
    """From now on, the app's enqueues join the transactions of this database alias."""
