"""Counting what the database does, which unlike time does not depend on the machine."""

from contextlib import contextmanager

from sqlalchemy import event, text

_INDEX_ENTRIES = text("""
    SELECT coalesce(sum(pg_stat_get_xact_tuples_returned(oid)), 0) FROM pg_class
    WHERE starts_with(relname, 'stoker_')
""")


@contextmanager
def rows_read(tx):
    """Give a list that ends up with PostgreSQL's count of rows and index entries, dead or alive.

    On SQLite it has a twentieth of the engine's steps, which is about one for each row.
    """
    counted = [0]
    if tx.dialect.single_writer:
        driver = tx.connection.connection.driver_connection
        driver.set_progress_handler(lambda: counted.append(counted.pop() + 1), 20)
        yield counted
        driver.set_progress_handler(None, 0)
    else:
        before = tx.execute(_INDEX_ENTRIES).scalar()
        yield counted
        counted[0] = tx.execute(_INDEX_ENTRIES).scalar() - before


@contextmanager
def statements(database):
    """Give a list of the statements that go through SQLAlchemy."""
    sent = []

    def note(_connection, _cursor, statement, *_):
        sent.append(statement)

    event.listen(database.dialect.engine, "before_cursor_execute", note)
    yield sent
    event.remove(database.dialect.engine, "before_cursor_execute", note)
