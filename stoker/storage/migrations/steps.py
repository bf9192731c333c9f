"""The operations that a revision lists in its `STEPS`. docs/upgrading.md shows how to use them.

Each is safe to repeat, because an upgrade that was interrupted starts its revision again.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import BigInteger, Column, Connection, Integer, MetaData, Table, Text

if TYPE_CHECKING:
    from alembic.operations import Operations

#: The column types of the first revision. Later revisions use them, so they never change.
Id = BigInteger().with_variant(Integer(), "sqlite")
Name = Text().with_variant(Text(collation="C"), "postgresql")

_COPY_GRANTS = """
    DO $$ DECLARE given record; serial text; BEGIN
        FOR given IN
            SELECT privilege_type AS privilege, CASE WHEN grantee = 0 THEN 'PUBLIC'
                ELSE CAST(CAST(grantee AS regrole) AS text) END AS role
            FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass('stoker_jobs')
        LOOP
            EXECUTE 'GRANT ' || given.privilege || ' ON {table} TO ' || given.role;
            FOR serial IN
                SELECT pg_get_serial_sequence('{table}', attname) FROM pg_attribute
                WHERE attrelid = to_regclass('{table}') AND attnum > 0 AND NOT attisdropped
            LOOP
                IF serial IS NOT NULL AND given.privilege = 'INSERT' THEN
                    EXECUTE 'GRANT USAGE ON SEQUENCE ' || serial || ' TO ' || given.role;
                END IF;
            END LOOP;
        END LOOP;
    END $$
"""


class Step(NamedTuple):
    """A change that takes moments however large the table is. New code may rely on it."""

    table: str
    apply: Callable[["Operations"], object]
    #: The column that it adds, if any.
    column: str | None = None


class IndexBuild(NamedTuple):
    """An index that is built after the other steps. New code must work, if slowly, without it."""

    name: str
    table: str
    #: The SQL that follows CREATE INDEX.
    definition: str


def add_column(table: str, column: Column[Any]) -> Step:
    """Add a column that is nullable or has a constant default, so that no row is rewritten."""
    if column.index or column.unique or column.foreign_keys:
        raise ValueError(f"An index or a constraint on {column.name} would lock {table} for long.")

    def apply(op: "Operations") -> None:
        if column.name not in _column_names(op.get_bind(), table):
            op.add_column(table, column)

    return Step(table, apply, column.name)


def create_table(name: str, *parts: Any, **options: Any) -> Step:
    """Create a table together with the indexes among its `parts`, which may be unique.

    Each role gets the rights on it that it has on the jobs, so that its servers keep working.
    """
    table = Table(name, MetaData(), *parts, **options)
    copy_grants = execute(name, postgresql=[_COPY_GRANTS.format(table=name)])

    def apply(op: "Operations") -> None:
        table.create(op.get_bind(), checkfirst=True)
        copy_grants.apply(op)

    return Step(name, apply)


def create_index(name: str, table: str, columns: str, where: str | None = None) -> IndexBuild:
    condition = f" WHERE {where}" if where else ""
    return IndexBuild(name, table, f"{name} ON {table} ({columns}){condition}")


def execute(table: str, *, sqlite: Sequence[str] = (), postgresql: Sequence[str] = ()) -> Step:
    """Run quick, repeatable SQL on one table, such as replacing a trigger, in one transaction."""

    def apply(op: "Operations") -> None:
        for statement in sqlite if op.get_bind().dialect.name == "sqlite" else postgresql:
            op.get_bind().exec_driver_sql(statement, execution_options={"no_parameters": True})

    return Step(table, apply)


def _column_names(connection: Connection, table: str) -> list[str]:
    """SQLAlchemy's reflection takes several times as long, while the table is locked."""
    query = f"SELECT attname FROM pg_attribute WHERE attrelid = to_regclass('{table}')"
    if connection.dialect.name == "sqlite":
        query = f"SELECT name FROM pragma_table_info('{table}')"
    return list(connection.exec_driver_sql(query).scalars())
