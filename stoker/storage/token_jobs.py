"""The jobs whose outcomes each enqueuer token may read."""

from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import Executable, Integer, exists, func, select

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.schema.admin import token_jobs
from stoker.storage.schema.queue import dependencies, jobs
from stoker.storage.transaction import Transaction, parameter, sql
from stoker.values.stored_json import parse


def add(tx: Transaction, token: str, ids: Collection[int]) -> None:
    # In order, so that two requests which share duplicates cannot deadlock.
    tx.send(_insert(tx.dialect), given_token=token, **tx.dialect.bind_rows({"id": sorted(ids)}))


def among(tx: Transaction, token: str, ids: Sequence[int]) -> set[int]:
    """Those of these jobs that are the token's."""
    if not ids:
        return set()
    own = tx.among(token_jobs.c.job_id, ids), token_jobs.c.token == token
    return set(tx.execute(select(token_jobs.c.job_id).where(*own)).scalars())


def same_calls(tx: Transaction, arguments: Mapping[int, str]) -> set[int]:
    """Those of these jobs that have just these arguments, no meta and no parent to read from."""
    if not arguments:
        return set()
    given = tx.dialect.rows({"id": jobs.c.id.type, "size": Integer()})[1]
    query = select(jobs.c.id, jobs.c.args).where(
        jobs.c.id == given["id"],
        # So it reads no more than it was given.
        tx.dialect.byte_length(jobs.c.args) == given["size"],
        func.coalesce(jobs.c.options, "").not_like('%"meta"%'),
        ~exists().where(dependencies.c.child_id == jobs.c.id),
    )
    sizes = [(job_id, len(text.encode())) for job_id, text in arguments.items()]
    found = tx.execute(query, **tx.bind(("id", "size"), sizes))
    return {job_id for job_id, text in found if parse(text) == parse(arguments[job_id])}


@per_dialect
def _insert(dialect: Dialect) -> Executable:
    given = dialect.rows({"id": jobs.c.id.type})[1]
    # Without a WHERE, SQLite would read ON CONFLICT as part of a join.
    rows = select(given["id"], parameter(token_jobs.c.token)).where(sql("1 = 1"))
    statement = dialect.upsert(token_jobs).from_select(["job_id", "token"], rows)
    built: Executable = statement.on_conflict_do_nothing()
    return built
