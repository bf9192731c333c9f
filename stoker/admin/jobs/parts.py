"""The maintenance step that puts each failed job and retry in a part of its cause.

A part is the jobs whose messages are the same once they are redacted and masked.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from functools import cache, partial

from stoker.admin.jobs.messages import masked
from stoker.admin.shared_settings import all_secret_names
from stoker.redaction.job_redactor import JobRedactor
from stoker.redaction.redactor import Redactor, redactor_for
from stoker.settings import DAY, Settings
from stoker.storage import alerts
from stoker.storage.maintenance import parts
from stoker.storage.maintenance.parts import Change, ChangedJob, FailedRun, Member
from stoker.storage.queries.parts import FirstFailure, first_seen
from stoker.storage.transaction import Transaction
from stoker.values.states import State

_MESSAGES_KEPT = 90 * DAY
_LINE_NUMBER = re.compile(r":\d+(?= in )")


def update_parts(tx: Transaction, settings: Settings, start: int = 0) -> bool:
    """Deal with the oldest changes from the id `start` on. Return whether there were any."""
    if (changes := parts.take_changes(tx, start)) is None:
        return False
    if not (ids := {change.job_id for change in changes}):
        return True
    redactor = redactor_for(all_secret_names(settings, alerts.shared_settings(tx)))
    # Without the salt, a key would let a reader test guesses at a secret that was named later.
    salt, jobs = parts.salt(tx), parts.changed_jobs(tx, ids)
    # A job's latest failure is both its present error and one of its runs.
    label_of = cache(partial(label, redactor))
    key_of = cache(partial(_digest, salt))
    members, groups = [], {}
    for job in jobs.values():
        if job.cause and job.state in (State.FAILED, State.SCHEDULED):
            key = key_of(job.task, job.cause, label_of(job.args, job.error_message))
            members.append(Member(job.id, job.listed_at, key, job.state))
            groups[key] = job.task, job.cause
    parts.replace_members(tx, ids, members, groups)
    _keep_earliest(tx, list(_first_failures(tx, label_of, changes, jobs)))
    return True


def label(redactor: Redactor, args: str, message: str | None) -> str:
    return masked(JobRedactor(redactor, args).text(message or ""))


def cause_digest(task: str, cause: str) -> str:
    return _digest(task, cause)


def message_digest(task: str, cause: str, message: str) -> str:
    """It leaves out the line number, which a release may change without changing the failure."""
    return _digest(task, _LINE_NUMBER.sub("", cause), message)


def _first_failures(
    tx: Transaction,
    label_of: Callable[[str, str | None], str],
    changes: list[Change],
    jobs: dict[int, ChangedJob],
) -> Iterator[tuple[str, FirstFailure]]:
    """By digest, the first of these changes' failures with each cause and each message."""
    causes = {(job_id, run): cause for job_id, run, cause in changes if run and job_id in jobs}
    firsts: dict[tuple[str, str | None, str, str], FailedRun] = {}
    for run in sorted(parts.failed_runs(tx, causes), key=lambda run: run.at):
        job, cause = jobs[run.job_id], causes[run.job_id, run.run]
        if not cause and (run.error_type, run.error_message) == (job.error_type, job.error_message):
            cause = job.cause
        message = label_of(job.args, run.error_message)
        firsts.setdefault((job.task, cause, run.error_type, message), run)
    for (task, cause, error_type, message), run in firsts.items():
        first = FirstFailure(run.at, run.release)
        if cause:
            expiring = first._replace(expires_at=tx.now + _MESSAGES_KEPT)
            yield cause_digest(task, cause), first
            yield message_digest(task, cause, message), expiring
        else:
            # Of a failure from the backlog that its job has left behind, only the type is known.
            yield message_digest(task, error_type, message), first


def _keep_earliest(tx: Transaction, failures: list[tuple[str, FirstFailure]]) -> None:
    stored = first_seen(tx, list(dict(failures))) if failures else {}
    kept: dict[str, FirstFailure] = {}
    for digest, failure in failures:
        known = kept.get(digest) or stored.get(digest, failure)
        earliest = failure if failure.at < known.at else known
        kept[digest] = earliest._replace(expires_at=failure.expires_at)
    rows = [{"digest": digest} | each._asdict() for digest, each in kept.items()]
    parts.store_first_failures(tx, rows)


def _digest(*texts: str) -> str:
    return hashlib.blake2b("\0".join(texts).encode(errors="replace"), digest_size=8).hexdigest()
