"""What holds back PostgreSQL's vacuum, in words. They never include the text of a query."""

from stoker.storage.queries.upkeep import VacuumBlocker
from stoker.values.times import humanise

_SUBJECTS = {
    "transaction": "The transaction of process {}",
    "prepared": "The prepared transaction {}",
    "slot": "The replication slot {}",
    "standby": "Feedback from the standby that process {} serves",
}
_REMEDIES = {
    "transaction": "Let it finish if it is a backup. Or end it: SELECT pg_terminate_backend({});",
    "prepared": "End it, in its own database, with COMMIT PREPARED or ROLLBACK PREPARED.",
    "slot": "End the long query on its standby, or drop the slot if that standby is gone.",
    "standby": "End the long query on that standby, or turn off its hot_standby_feedback.",
}


def sentence(blocker: VacuumBlocker) -> str:
    facts = {"user": blocker.user, "application": blocker.application}
    known = ", ".join(f"{label} {value}" for label, value in facts.items() if value)
    subject = _SUBJECTS[blocker.kind].format(blocker.name) + (f" ({known})" if known else "")
    age = humanise(blocker.age) if blocker.is_exact else f"more than {humanise(blocker.age)}"
    return f"{subject} has held back vacuum for {age}, so Stoker's tables keep their dead rows."


def remedy(blocker: VacuumBlocker) -> str:
    return _REMEDIES[blocker.kind].format(blocker.name)
