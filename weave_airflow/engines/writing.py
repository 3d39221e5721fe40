"""One transaction on a warehouse, for the operators that users put in their DAGs. The monitor never imports this.

SQL is sent as it is written. Parameters are $1, $2 and so on for every engine, so a % or ? in a name means nothing.
"""

from __future__ import annotations

import hashlib
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any, ClassVar

from airflow.sdk import Connection

from weave_airflow.engines.connections import DIALECTS
from weave_airflow.sql.identifiers import TableName, parse_table, quote
from weave_airflow.sql.probes import Column

WAIT_SECONDS = 600
_CANCELLED = "57014"


class Writer(ABC):
    dialect: ClassVar[str]
    # What the driver raises.
    error: type[Exception]
    # The driver's own, for bulk copies.
    connection: Any

    def quote(self, name: str) -> str:
        return quote(name, self.dialect)

    def table(self, text: str) -> TableName:
        """From an operator's argument. It always has its schema, so no temporary table or CTE can hide it."""
        table = parse_table(text, self.dialect)
        return table if table.schema else replace(table, schema=self._schema_of(table))

    def run(self, sql: str, *parameters: object) -> int:
        """Gives the number of rows that an INSERT, UPDATE or DELETE changed."""
        return int(self._execute(sql, parameters).rowcount)

    def rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        return list(self._execute(sql, parameters).fetchall())

    def rows_if_it_can(self, sql: str) -> list[tuple[Any, ...]]:
        """No rows if the query fails, which leaves the transaction usable. It may not see the transaction's work."""
        self.run("SAVEPOINT weave_try")
        try:
            return self.rows(sql)
        except self.error as error:
            if getattr(error, "sqlstate", None) == _CANCELLED:
                raise
            self.run("ROLLBACK TO weave_try")
            return []

    @abstractmethod
    def columns(self, table: TableName) -> tuple[Column, ...] | None:
        """Of a table or view, with types as CREATE TABLE takes them. None if there is none of that name."""

    def base_columns(self, table: TableName) -> tuple[Column, ...] | None:
        """As `columns`, with a domain given as the type beneath it."""
        return self.columns(table)

    def lock(self, table: TableName) -> None:  # noqa: B027
        """Waits for any other of Weave's operators that is writing the table, which need not exist.

        Call it before reading the table. On SQLite and DuckDB the transaction holds the whole file already.
        """

    def cancel(self) -> None:
        """Stops the statement that is running. Another thread or a signal handler may call it."""
        self.connection.interrupt()

    def _schema_of(self, table: TableName) -> str:
        return "main"

    def _execute(self, sql: str, parameters: Sequence[object]) -> Any:
        return self.connection.execute(sql, parameters or None)


class _Postgres(Writer):
    dialect = "postgres"

    def __init__(self, conn_id: str, wait_seconds: float) -> None:
        import psycopg
        from airflow.providers.postgres.hooks.postgres import PostgresHook

        self.error = psycopg.Error
        self.connection = PostgresHook(conn_id).get_conn()
        self.connection.cursor_factory, self.connection.row_factory = psycopg.RawCursor, psycopg.rows.tuple_row
        self.connection.prepare_threshold = None  # a pooler may not keep prepared statements
        # At any stricter level, what the lock's last holder wrote would stay unseen.
        self.connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        self.run(f"SET LOCAL lock_timeout = {max(1, round(wait_seconds * 1000))}")

    def columns(self, table: TableName) -> tuple[Column, ...] | None:
        query = """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
            WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
        return tuple(Column(*row) for row in self.rows(query, table.sql)) or None

    def base_columns(self, table: TableName) -> tuple[Column, ...] | None:
        if not (columns := self.columns(table)):
            return None
        shape = self._execute(f"SELECT * FROM {table.sql} LIMIT 0", ()).pgresult
        types = ", ".join(f"format_type({shape.ftype(n)}, {shape.fmod(n)})" for n in range(shape.nfields))
        return tuple(Column(c.name, base) for c, base in zip(columns, self.rows(f"SELECT {types}")[0], strict=True))

    def lock(self, table: TableName) -> None:
        key = int.from_bytes(hashlib.sha256(f"weave {table.sql}".encode()).digest()[:8], signed=True)
        self.run("SELECT pg_advisory_xact_lock($1)", key)

    def cancel(self) -> None:
        self.connection.cancel_safe(timeout=5)

    def _schema_of(self, table: TableName) -> str:
        query = """SELECT coalesce((SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
            WHERE pg_class.oid = to_regclass($1)), current_schema(), 'public')"""
        return str(self.rows(query, table.sql)[0][0])


class _Sqlite(Writer):
    dialect = "sqlite"

    def __init__(self, conn_id: str, wait_seconds: float) -> None:
        import sqlite3

        from airflow.providers.sqlite.hooks.sqlite import SqliteHook

        self.error = sqlite3.Error
        self.connection = SqliteHook(conn_id).get_conn()
        # Left to itself, the driver begins no transaction for DDL.
        self.connection.isolation_level = None
        self.run(f"PRAGMA busy_timeout = {round(wait_seconds * 1000)}")
        self.run("BEGIN IMMEDIATE")

    def columns(self, table: TableName) -> tuple[Column, ...] | None:
        query = "SELECT name, type FROM pragma_table_xinfo($1, $2) WHERE hidden != 1 ORDER BY cid"
        return tuple(Column(*row) for row in self.rows(query, table.name, table.schema)) or None

    def _execute(self, sql: str, parameters: Sequence[object]) -> Any:
        return self.connection.execute(sql, {str(number): value for number, value in enumerate(parameters, 1)})


class _DuckDb(Writer):
    dialect = "duckdb"

    def __init__(self, conn_id: str, wait_seconds: float) -> None:
        import duckdb
        from airflow.providers.duckdb.hooks.duckdb import DuckDBHook

        self.error = duckdb.Error
        hook, deadline = DuckDBHook(duckdb_conn_id=conn_id), time.monotonic() + wait_seconds
        if hook.get_database().startswith(":memory:"):
            raise ValueError(f'The connection "{conn_id}" names no file, so what is written to it would be lost.')
        while True:
            try:
                self.connection = hook.get_conn()
                break
            except duckdb.IOException as error:
                # One process at a time may have the file open, and DuckDB does not wait.
                if "set lock" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.5)
        self.connection.begin()

    def run(self, sql: str, *parameters: object) -> int:
        cursor = self._execute(sql, parameters)
        counted = cursor.fetchone() if [column[0] for column in cursor.description or ()] == ["Count"] else None
        return int(counted[0]) if counted else -1

    def rows_if_it_can(self, sql: str) -> list[tuple[Any, ...]]:
        # DuckDB has no savepoints. Each cursor has a transaction of its own.
        with suppress(self.error), self.connection.cursor() as cursor:
            return list(cursor.execute(sql).fetchall())
        return []

    def columns(self, table: TableName) -> tuple[Column, ...] | None:
        query = """SELECT column_name, data_type FROM duckdb_columns()
            WHERE database_name = CASE $1 WHEN 'temp' THEN 'temp' ELSE current_database() END
            AND lower(schema_name) = CASE $1 WHEN 'temp' THEN 'main' ELSE lower($1) END
            AND lower(table_name) = lower($2) ORDER BY column_index"""
        return tuple(Column(*row) for row in self.rows(query, table.schema or "main", table.name)) or None


_WRITERS: dict[str | None, type[_Postgres | _Sqlite | _DuckDb]] = {
    writer.dialect: writer for writer in (_Postgres, _Sqlite, _DuckDb)
}


@contextmanager
def writing(conn_id: str, *, wait_seconds: float = WAIT_SECONDS) -> Iterator[Writer]:
    """Commits if the block ends normally. Otherwise nothing has changed, DDL included."""
    conn_type = Connection.get(conn_id).conn_type or ""
    opener = _WRITERS.get(DIALECTS.get(conn_type.lower()))
    if opener is None:
        raise ValueError(
            f'The connection "{conn_id}" is of type "{conn_type}". Weave writes only to PostgreSQL, SQLite and DuckDB.'
        )
    writer = opener(conn_id, wait_seconds)
    with closing(writer.connection):
        try:
            yield writer
        except BaseException:
            # A server would go on with a statement whose task has timed out, and keep its locks.
            with suppress(writer.error):
                writer.cancel()
            raise
        writer.connection.commit()
