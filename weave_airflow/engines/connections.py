"""From an Airflow connection's id to the database that it leads to, and an adapter where Weave may ask it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from airflow.sdk import Connection

from weave_airflow.engines.compiling import Compiler, UnavailableError
from weave_airflow.engines.link import Link, unavailable
from weave_airflow.model.analysis import Unverified
from weave_airflow.model.tables import Database, Table
from weave_airflow.sql.commands import parse_search_path
from weave_airflow.sql.names import server_of

DIALECTS = {
    **{name: name for name in ("postgres", "mysql", "sqlite", "duckdb", "snowflake", "redshift", "oracle", "trino")},
    **{name: name for name in ("presto", "databricks", "clickhouse", "teradata", "exasol", "athena", "druid")},
    **{"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql", "hiveserver2": "hive", "spark_sql": "spark"},
    **{"gcpbigquery": "bigquery", "google_cloud_platform": "bigquery"},
}
_DEFAULT_SCHEMAS = {"postgres": "public", "redshift": "public", "snowflake": "PUBLIC", "tsql": "dbo", "duckdb": "main"}


class Warehouses:
    """Opens each connection at most once."""

    def __init__(self, allowed: Sequence[str], *, offline: bool = False, dialect: str | None = None) -> None:
        self._allowed = allowed
        self._offline = offline
        self._dialect = dialect
        self._links: dict[tuple[str | None, str | None, str | None], Link] = {}
        # By server and database.
        self._reaching: dict[tuple[str, str], Link] = {}
        self._by_identity: dict[str | None, set[str]] = {}

    def link(self, conn_id: str | None, database: str | None, dialect: str | None) -> Link:
        key = (conn_id, database, dialect)
        if key not in self._links:
            link = self._links[key] = self._open(conn_id, database, dialect)
            place = (link.database.server, link.database.catalog)
            if not isinstance(link.compiler, Unverified) or (link.is_away and place not in self._reaching):
                self._reaching[place] = link
            if link.database.identity:
                self._by_identity.setdefault(link.database.identity, set()).add(link.database.server)
        return self._links[key]

    def reaching(self, table: Table) -> Link | None:
        """One of the links so far through which its database is, or would be, asked."""
        return self._reaching.get((table.server, table.catalog))

    def twins(self, table: Table) -> list[Table]:
        """The table, and then the same one under its server's other host names."""
        link = self.reaching(table)
        servers = self._by_identity.get(link.database.identity, ()) if link else ()
        return [table, *(replace(table, server=server) for server in sorted(servers) if server != table.server)]

    def close(self) -> None:
        for link in self._links.values():
            link.close()

    def _open(self, conn_id: str | None, name: str | None, implied: str | None) -> Link:
        connection = None
        with suppress(Exception):  # not defined, or its secrets backend is down
            connection = Connection.get(conn_id) if conn_id else None
        dialect = DIALECTS.get((connection.conn_type or "").lower()) if connection else None
        database = _database(conn_id, connection, name, dialect or implied or self._dialect)
        if self._offline:
            return Link(conn_id, database, Unverified("only a database can judge its SQL, and this check is offline"))
        if conn_id is None:
            return Link(conn_id, database, Unverified("it names no connection that Weave can see"))
        if connection is None:
            return Link(
                conn_id, database, Unverified(f'the connection "{conn_id}" is not defined here', interrupted=True)
            )
        if dialect not in ("postgres", "mysql", "sqlite"):
            return Link(
                conn_id, database, Unverified(f'Weave cannot prepare SQL on a "{connection.conn_type}" connection')
            )
        if self._allowed and not any(fnmatchcase(conn_id, pattern) for pattern in self._allowed):
            return Link(conn_id, database, Unverified(f'[weave] connections does not name "{conn_id}"'))
        try:
            compiler = _adapter(dialect, connection, name)
            return Link(conn_id, compiler.describe(database), compiler)
        except UnavailableError as error:
            return Link(conn_id, database, unavailable(conn_id, error), is_away=True)
        except ImportError:
            return Link(conn_id, database, Unverified(f"the extra weave-airflow[{dialect}] is not installed here"))
        except Exception as error:  # noqa: BLE001
            failure = UnavailableError(f"could not be opened ({type(error).__name__})")
            return Link(conn_id, database, unavailable(conn_id, failure), is_away=True)


def _adapter(dialect: str, connection: Connection, database: str | None) -> Compiler:
    if dialect == "postgres":
        from weave_airflow.engines.postgres.compiler import Postgres

        return Postgres(connection, database)
    if dialect == "mysql":
        from weave_airflow.engines.mysql.compiler import MySql

        return MySql(connection, database)
    from weave_airflow.engines.sqlite.compiler import Sqlite

    return Sqlite(file_of(connection))


def file_of(connection: Connection) -> Path:
    """A URI's path is parsed into the schema."""
    host, schema = unquote(connection.host or ""), connection.schema
    return Path(f"{host}/{schema}" if schema else host).resolve()


def _database(conn_id: str | None, connection: Connection | None, name: str | None, dialect: str | None) -> Database:
    """As far as the connection's own fields say."""
    default = (_DEFAULT_SCHEMAS[dialect],) if dialect in _DEFAULT_SCHEMAS else ()
    if dialect == "bigquery":
        extra = connection.extra_dejson if connection else {}
        return Database("bigquery", dialect, name or extra.get("project") or "", path_assumed=True)
    if dialect is None or connection is None:
        database = Database(f"connection:{conn_id}", dialect, name or "", default, path_assumed=True)
        if dialect == "mysql":
            return replace(database, catalog="", search_path=(name,) if name else (), path_assumed=not name)
        return replace(database, search_path=("main",), path_assumed=False) if dialect == "sqlite" else database
    extra = connection.extra_dejson
    if dialect in ("sqlite", "duckdb"):
        return Database(f"{dialect}://{file_of(connection)}", dialect, "", ("main",))
    if dialect == "snowflake":
        server = server_of(dialect, extra.get("account") or connection.host, None)
        path = (connection.schema.upper(),) if connection.schema else default
        return Database(server, dialect, (name or extra.get("database") or "").upper(), path, not connection.schema)
    server, name = server_of(dialect, connection.host, connection.port), name or connection.schema
    if dialect not in _DEFAULT_SCHEMAS:
        return Database(server, dialect, extra.get("catalog", ""), (name,) if name else (), path_assumed=not name)
    if option := re.search(r"search_path=(\S+)", str(extra.get("options", ""))):
        return Database(server, dialect, name or "", parse_search_path(option[1]))
    return Database(server, dialect, name or "", default, path_assumed=True)
