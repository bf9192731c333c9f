"""SQLAlchemy on top of connections that Stoker opens and pools itself."""

from typing import Any, cast

from sqlalchemy import Engine, NullPool, create_engine
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.exc import DBAPIError

from stoker.storage.dialects.postgres.connector import Connector
from stoker.storage.dialects.postgres.watched import WatchedConnection


def create(connector: Connector) -> Engine:
    return create_engine(
        "postgresql+stoker://",
        creator=connector.connect,
        poolclass=NullPool,
        pool_reset_on_return=None,
        isolation_level="AUTOCOMMIT",
        hide_parameters=True,
        use_native_hstore=False,
    )


def connect(engine: Engine) -> WatchedConnection:
    try:
        wrapper = engine.connect()
    except DBAPIError as error:
        raise error.orig or error from None
    # This sends nothing, as the engine autocommits. Stoker sends BEGIN and COMMIT itself.
    wrapper.begin()
    driver = cast(WatchedConnection, wrapper.connection.driver_connection)
    driver.wrapper = wrapper
    return driver


class _Dialect(PGDialect_psycopg):
    """It reads from the first connection what SQLAlchemy would ask for in four round trips."""

    supports_statement_cache = True

    def _get_server_version_info(self, connection: Any) -> Any:
        return divmod(connection.connection.driver_connection.info.server_version, 10_000)

    def _get_default_schema_name(self, connection: Any) -> Any:
        return connection.connection.driver_connection.backend.schema

    def get_default_isolation_level(self, dbapi_conn: Any) -> Any:
        return "READ COMMITTED"

    def _set_backslash_escapes(self, connection: Any) -> None:
        info = connection.connection.driver_connection.info
        self._backslash_escapes = info.parameter_status("standard_conforming_strings") == "off"


registry.register("postgresql.stoker", __name__, _Dialect.__name__)
