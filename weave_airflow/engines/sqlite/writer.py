"""Writes to SQLite."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from airflow.providers.sqlite.hooks.sqlite import SqliteHook

from weave_airflow.engines.interface import Address
from weave_airflow.engines.sqlite import ENGINE
from weave_airflow.engines.sqlite.arithmetic import SqliteArithmetic
from weave_airflow.engines.writing import ColumnFacts, Writer
from weave_airflow.model.tables import Column
from weave_airflow.sql.identifiers import TableName

# Any column may hold text.
_COLUMNS = 'SELECT name, true, NOT "notnull", hidden > 1 FROM pragma_table_xinfo($1, $2)'
# SQLite acts on foreign keys only when a connection asks it to.
_SPREADS = """SELECT EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND tbl_name = $1 COLLATE NOCASE)
    OR (SELECT foreign_keys FROM pragma_foreign_keys)"""


class SqliteWriter(Writer):
    dialect = ENGINE.dialect
    error = sqlite3.Error
    arithmetic = SqliteArithmetic()
    differs = "IS NOT"
    # A table may be declared to settle a conflict by dropping one of the rows.
    on_conflict = " OR ABORT"
    has_fast_full_join = False

    def __init__(self, address: Address, wait_seconds: float) -> None:

        self.connection = SqliteHook(address.connection.conn_id).get_conn()
        # Left to itself, the driver begins no transaction for DDL.
        self.connection.isolation_level = None
        self.run(f"PRAGMA busy_timeout = {round(wait_seconds * 1000)}")
        self.run("BEGIN IMMEDIATE")

    def columns(self, table: TableName) -> tuple[Column, ...] | None:
        query = "SELECT name, type FROM pragma_table_xinfo($1, $2) WHERE hidden != 1 ORDER BY cid"
        return tuple(Column(*row) for row in self.rows(query, table.name, table.schema)) or None

    def column_facts(self, table: TableName, columns: Sequence[Column]) -> dict[str, ColumnFacts]:
        return {name: ColumnFacts(*map(bool, facts)) for name, *facts in self.rows(_COLUMNS, table.name, table.schema)}

    def deletes_spread(self, table: TableName) -> bool:
        return bool(self.rows(_SPREADS, table.name)[0][0])

    def prepare_for_joins(self, temporary: str, columns: str) -> None:
        self.index(temporary, columns)

    def copy_in(self, table: str, columns: str, rows: Iterable[Sequence[Any]]) -> None:
        self.connection.executemany(f"INSERT INTO {table} ({columns}) VALUES (?{', ?' * columns.count(',')})", rows)

    def storable(self, values: list[Any], kind: str) -> list[Any]:
        return [_storable(value, kind) for value in values]

    def append(self, table: TableName, insert: str) -> int:
        # A key that is ON CONFLICT REPLACE deletes rows, and the insert's own count hides that.
        [(before,)] = self.rows(f"SELECT count(*) FROM {table.sql}")
        self.run(insert)
        return int(self.rows(f"SELECT count(*) FROM {table.sql}")[0][0] - before)

    def create(self, table: TableName, columns: Sequence[Column], comment: str) -> None:
        self.run(f"CREATE TABLE {table.sql} (/* {comment} */ {self.definitions(columns)})")

    def has_comment(self, table: TableName, comment: str) -> bool:
        query = "SELECT 1 FROM sqlite_master WHERE $1 = 'main' COLLATE NOCASE AND name = $2 COLLATE NOCASE"
        return bool(self.rows(f"{query} AND instr(sql, $3)", table.schema, table.name, comment))

    def _execute(self, sql: str, parameters: Sequence[object]) -> Any:
        return self.connection.execute(sql, {str(number): value for number, value in enumerate(parameters, 1)})


def _storable(value: Any, kind: str) -> Any:
    if isinstance(value, datetime):
        is_day = kind.lower() == "date" and value.time() == time()
        return value.date().isoformat() if is_day else value.isoformat(" ")
    if isinstance(value, date | time | Decimal | UUID):
        return str(value)
    # The driver would store a NumPy number's bytes.
    return value.item() if type(value).__module__ == "numpy" else value
