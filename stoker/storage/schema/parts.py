"""The column types and helpers that all tables are made of."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    false,
    text,
)

metadata = MetaData()

Id = BigInteger().with_variant(Integer(), "sqlite")
#: The type for indexed text. It sorts by bytes, which is quick and the same on both databases.
Name = Text().with_variant(Text(collation="C"), "postgresql")


def serial_table(name: str, *parts: Any) -> Table:
    """A table whose ids are never used twice."""
    return Table(
        name, metadata, Column("id", Id, primary_key=True), *parts, sqlite_autoincrement=True
    )


def keyed_table(name: str, *parts: Any) -> Table:
    """A table stored in the order of its natural key."""
    return Table(name, metadata, *parts, sqlite_with_rowid=False)


def key(name: str, kind: Any = Name) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def zeroed(name: str, kind: Any = Integer) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=text("0"))


def flag(name: str) -> Column[bool]:
    return Column(name, Boolean, nullable=False, server_default=false())


def partial_index(name: str, columns: str, where: str, *, unique: bool = False) -> Index:
    """`postgresql_where` is left to the revision, as it would load that dialect for everyone."""
    return Index(name, *columns.split(), unique=unique, sqlite_where=text(where))
