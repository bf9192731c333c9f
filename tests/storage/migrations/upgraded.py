"""How far a database has got with the revision in next_revision.py."""

from sqlalchemy import text

from stoker.storage.migrations import HEAD, stored_revision

_INDEX = {
    "sqlite": "SELECT 1 FROM sqlite_master WHERE name = 'stoker_jobs_trial'",
    "postgresql": "SELECT indisvalid FROM pg_index "
    "WHERE indexrelid = to_regclass('stoker_jobs_trial')",
}


def has_quick_steps(app):
    with app.database.read() as tx:
        if stored_revision(tx.connection) == HEAD:
            return False
        assert stored_revision(tx.connection) == HEAD + 1
        assert set(tx.execute(text("SELECT trial FROM stoker_jobs")).scalars()) <= {7}
        assert set(tx.execute(text("SELECT trial FROM stoker_servers")).scalars()) <= {None}
        assert tx.execute(text("SELECT name FROM stoker_trials")).all() == [("applied",)]
    return True


def index_state(app):
    with app.database.read() as tx:
        valid = tx.execute(text(_INDEX[tx.connection.dialect.name])).scalar()
    return {None: "missing", False: "invalid", True: "valid"}[valid]


def is_upgraded(app):
    return has_quick_steps(app) and index_state(app) == "valid"
