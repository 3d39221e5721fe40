"""Writes to PostgreSQL."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

import psycopg
from airflow.providers.postgres.hooks.postgres import PostgresHook

from weave_airflow.engines.interface import Address
from weave_airflow.engines.postgres import ENGINE
from weave_airflow.engines.postgres.arithmetic import PostgresArithmetic
from weave_airflow.engines.writing import ColumnFacts, Writer
from weave_airflow.model.tables import Column
from weave_airflow.sql.identifiers import TableName

# The classes of error that say the query is wrong, and not that the server is in trouble.
_WRONG = ("0A", "22", "3F", "42")
# Other types may have no equality (json), or one that misses changes (box, citext).
_EXACT = ("smallint", "integer", "bigint", "numeric", "real", "double", "boolean", "date", "time", "uuid", "jsonb")
# For each column: its name, and whether it is text, may be NULL, and is generated.
_COLUMNS = """SELECT attname, typcategory = 'S', NOT attnotnull, attgenerated != ''
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid WHERE attrelid = to_regclass($1) AND attnum > 0"""
_SPREADS = """SELECT
    EXISTS (SELECT 1 FROM pg_constraint WHERE confrelid = to_regclass($1) AND confdeltype != 'a')
    OR EXISTS (SELECT 1 FROM pg_trigger WHERE tgrelid = to_regclass($1) AND NOT tgisinternal AND tgtype & 12 != 0)
    OR EXISTS (SELECT 1 FROM pg_class WHERE oid = to_regclass($1) AND (relhassubclass OR relhasrules))"""
_OLDEST_TRANSACTION = """SELECT max(clock_timestamp() - xact_start) FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend' AND pid != pg_backend_pid()"""
# A rule on the result forbids an insert within WITH, and a trigger may change the source.
_STAND_APART = """SELECT 1 FROM pg_class WHERE oid = to_regclass($1) AND relkind = 'r' AND NOT relrowsecurity
    AND NOT EXISTS (SELECT FROM pg_inherits WHERE oid IN (inhrelid, inhparent))
    AND NOT EXISTS (SELECT FROM pg_class WHERE oid = to_regclass($2) AND (relhasrules OR relhastriggers))"""
# Each of these takes a table and the one that it must not be more readable than.
_EXTRA_READERS = """SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass($1) AND privilege_type = 'SELECT' AND grantee != relowner
    AND NOT has_table_privilege(CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END, $2, 'SELECT')"""
_SHOWS_HIDDEN_ROWS = """SELECT 1 FROM pg_class r, pg_class t WHERE r.oid = to_regclass($1) AND t.oid = to_regclass($2)
    AND NOT r.relrowsecurity AND (t.relrowsecurity OR t.relkind = 'v')"""
_OWNED = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = to_regclass($1) AND relkind = 'r'"


class PostgresWriter(Writer):
    dialect = ENGINE.dialect
    error = psycopg.Error
    arithmetic = PostgresArithmetic()
    row_id = "ctid"
    # A pooler may hand the session to the next task.
    on_commit = " ON COMMIT DROP"
    overriding = " OVERRIDING SYSTEM VALUE"
    writes_in_with = True

    def __init__(self, address: Address, wait_seconds: float) -> None:

        self.connection = PostgresHook(address.connection.conn_id).get_conn()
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

    def was_cancelled(self, error: Exception) -> bool:
        return isinstance(error, psycopg.errors.QueryCanceled)

    def is_trouble(self, error: Exception) -> bool:
        return not str(getattr(error, "sqlstate", "")).startswith(_WRONG)

    def hold_off_writers(self, table: TableName) -> None:
        self.run(f"LOCK TABLE {table.sql} IN SHARE ROW EXCLUSIVE MODE")

    def oldest_transaction(self) -> timedelta:
        return self.rows(_OLDEST_TRANSACTION)[0][0] or timedelta(0)

    def column_facts(self, table: TableName, columns: Sequence[Column]) -> dict[str, ColumnFacts]:
        return {name: ColumnFacts(*facts) for name, *facts in self.rows(_COLUMNS, table.sql)}

    def deletes_spread(self, table: TableName) -> bool:
        return bool(self.rows(_SPREADS, table.sql)[0][0])

    def stands_apart(self, source: TableName, result: TableName) -> bool:
        return bool(self.rows(_STAND_APART, source.sql, result.sql))

    def exact(self, value: str, kind: str, *, is_text: bool) -> str:
        return value if kind.startswith(_EXACT) else f'CAST({value} AS text) COLLATE "C"'

    def tune_for_bulk(self) -> None:
        # Coarse statistics are enough to choose a join, and compiling a statement that mostly writes is time lost.
        self.run("SET LOCAL default_statistics_target = 10")
        self.run("SET LOCAL jit = off")

    def analyse(self, temporary: str, columns: str = "") -> None:
        self.run(f"ANALYZE {temporary} {columns and f'({columns})'}")

    def copy_in(self, table: str, columns: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.connection.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def empty(self, table: TableName) -> None:
        self.run(f"TRUNCATE {table.sql}")

    def has_comment(self, table: TableName, comment: str) -> bool:
        return comment in (self.rows("SELECT obj_description(to_regclass($1), 'pg_class')", table.sql)[0][0] or "")

    def reshape(self, table: TableName, old: Sequence[Column], new: Sequence[Column], comment: str) -> None:
        """It stays the same table, and so keeps its grants and row security."""
        changes = [f"DROP COLUMN {self.quote(column.name)}" for column in old if column not in new]
        changes += [f"ADD COLUMN {self.definitions([column])}" for column in new if column not in old]
        self.empty(table)
        self.run(f"ALTER TABLE {table.sql} {', '.join(changes)}")
        self.run(f"COMMENT ON TABLE {table.sql} IS '{comment}'")

    def restrict(self, table: TableName, like: TableName) -> bool:
        """A policy is not copied, since it is written for the other table's types."""
        if not (owned := self.rows(_OWNED, table.sql)):
            return True
        readers = self.rows(_EXTRA_READERS, table.sql, like.sql)
        changes = [f"REVOKE SELECT ON {table.sql} FROM {reader} CASCADE" for (reader,) in readers]
        if self.rows(_SHOWS_HIDDEN_ROWS, table.sql, like.sql):
            changes.append(f"ALTER TABLE {table.sql} ENABLE ROW LEVEL SECURITY")
            changes.append(f"DROP POLICY IF EXISTS weave_loads ON {table.sql}")
            changes.append(f"CREATE POLICY weave_loads ON {table.sql} FOR INSERT WITH CHECK (true)")
        for change in changes if owned[0][0] else ():
            self.run(change)
        return bool(owned[0][0]) or not changes

    def _schema_of(self, table: TableName) -> str:
        query = """SELECT coalesce((SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
            WHERE pg_class.oid = to_regclass($1)), current_schema(), 'public')"""
        return str(self.rows(query, table.sql)[0][0])
