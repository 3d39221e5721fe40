"""Measures SQLite tables, in a file opened read-only."""

from __future__ import annotations

import math
import re
import sqlite3
import time
from collections.abc import Sequence
from typing import Any

from weave_airflow.engines.compiling import UnavailableError
from weave_airflow.engines.interface import Address, file_of
from weave_airflow.engines.profiling import FINITE, LOCKED, NOT_A_TABLE, OUT_OF_TIME, Budget, Profiler, UnmeasuredError
from weave_airflow.engines.pushdown import Field, PushdownProfiler, TableSchema
from weave_airflow.engines.sqlite import ENGINE
from weave_airflow.engines.sqlite.compiler import SqliteCompiler
from weave_airflow.model.binning import Quantiles, ranks
from weave_airflow.model.tables import Table

_REASONS = {sqlite3.SQLITE_BUSY: LOCKED, sqlite3.SQLITE_LOCKED: LOCKED, sqlite3.SQLITE_INTERRUPT: OUT_OF_TIME}
_STEPS_BETWEEN_LOOKS = 20_000
_PRIME = 2**31 - 1
_COLUMNS = """SELECT name, type, pk = 1 OR name IN (
    SELECT c.name FROM pragma_index_list(?) AS i, pragma_index_info(i.name) AS c WHERE seqno = 0)
    FROM pragma_table_xinfo(?) WHERE hidden <> 1"""


def open_profiler(address: Address) -> Profiler:
    return PushdownProfiler(
        lambda: SqliteReader(address) if file_of(address.connection).exists() else None, ENGINE.dialect
    )


class SqliteReader(SqliteCompiler):
    cells_per_second = 3e8

    def __init__(self, address: Address) -> None:
        try:
            super().__init__(address)
        except UnavailableError as error:
            raise UnmeasuredError(LOCKED if "locked" in str(error) else "is in a file that could not be read") from None
        # It guards against a task's own SQL, and none of that is run here.
        self._connection.set_authorizer(None)
        if not self._connection.execute("SELECT sqlite_compileoption_used('ENABLE_MATH_FUNCTIONS')").fetchone()[0]:
            self._connection.create_function("ln", 1, lambda x: x and math.log(x), deterministic=True)

    def schema_of(self, table: Table, budget: Budget) -> TableSchema | None:
        if table.schema.lower() not in ("", "main"):
            raise UnmeasuredError("is in an attached database")
        query = "SELECT type FROM sqlite_master WHERE name = ? COLLATE NOCASE AND type IN ('table', 'view')"
        kinds = self.rows(query, budget, table.name)
        if not kinds:
            return None
        if kinds != [("table",)]:
            raise UnmeasuredError(NOT_A_TABLE)
        fields = tuple(
            Field(name, ENGINE.dialect.quote(name), kind, _decimal(name, kind), is_indexed=bool(is_indexed))
            for name, kind, is_indexed in self.rows(_COLUMNS, budget, table.name, table.name)
        )
        return TableSchema(ENGINE.dialect.quote("main", table.name), fields, self._estimate(table, budget))

    def quantiles(
        self, described: TableSchema, fields: Sequence[Field], share: float, points: int, budget: Budget
    ) -> dict[str, Quantiles]:
        # The sample is in the temporary database, which is memory, so the file is scanned and locked once.
        self.rows("DROP TABLE IF EXISTS temp.sample", budget)
        self.rows(f"CREATE TEMP TABLE sample AS {self._sample(described, fields, share, budget)}", budget)
        sketches = {}
        for place, field in enumerate(fields):
            values = f"SELECT c{place} AS v FROM temp.sample WHERE c{place} {FINITE}"
            [(count,)] = self.rows(f"SELECT count(*) FROM ({values})", budget)
            if count:
                wanted = ranks(count, points)
                ranked = f"SELECT row_number() OVER (ORDER BY v) AS r, v FROM ({values})"
                found = dict(self.rows(f"SELECT * FROM ({ranked}) WHERE r IN ({','.join(map(str, wanted))})", budget))
                sketches[field.name] = Quantiles(count, tuple(float(found[rank]) for rank in wanted))
        return sketches

    def rows(self, query: str, budget: Budget, *parameters: str) -> list[Any]:
        deadline = time.monotonic() + budget.left()
        self._connection.set_progress_handler(lambda: time.monotonic() > deadline, _STEPS_BETWEEN_LOOKS)
        try:
            return self._connection.execute(query, parameters).fetchall()
        except sqlite3.Error as error:
            reason = _REASONS.get(error.sqlite_errorcode & 0xFF, f"could not be measured ({error.sqlite_errorname})")
            raise UnmeasuredError(reason) from None

    def _estimate(self, table: Table, budget: Budget) -> float:
        """ANALYZE's count outlives the rows, so it is held to what the file has room for."""
        if not self.rows("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_stat1'", budget):
            return 0
        query = (
            "SELECT min(max(CAST(stat AS integer)), (page_count - freelist_count) * page_size / 6) "
            "FROM sqlite_stat1, pragma_page_count, pragma_freelist_count, pragma_page_size WHERE tbl = ? COLLATE NOCASE"
        )
        return float(self.rows(query, budget, table.name)[0][0] or 0)

    def _sample(self, described: TableSchema, fields: Sequence[Field], share: float, budget: Budget) -> str:
        columns = ", ".join(f"{field.sql} AS c{place}" for place, field in enumerate(fields))
        filled = " OR ".join(f"{field.sql} IS NOT NULL" for field in fields)
        if share == 1:
            return f"SELECT {columns} FROM {described.sql} WHERE {filled}"
        # SQLite has no seeded random numbers. Squaring keeps the picks out of step with periodic data.
        scrambled = f"((n % {_PRIME} * 1103515245 + 12345) % {_PRIME})"
        numbered = f"SELECT {self._row_number(described, budget)} AS n, {columns} FROM {described.sql} WHERE {filled}"
        return f"SELECT * FROM ({numbered}) WHERE {scrambled} * {scrambled} % {_PRIME} < {round(share * _PRIME)}"

    def _row_number(self, described: TableSchema, budget: Budget) -> str:
        """The row id is several times faster, where the table has one."""
        if all(field.name.lower() != "_rowid_" for field in described.fields):
            try:
                [(first,)] = self.rows(f"SELECT min(_rowid_) FROM {described.sql}", budget)
                return f"_rowid_ - ({first or 0})"
            except UnmeasuredError as error:
                if str(error) in _REASONS.values():
                    raise
        return "row_number() OVER ()"


def _decimal(name: str, declared: str) -> bool | str:
    """Goes in the order of SQLite's own rules of affinity."""
    kind = declared.upper()
    if re.search("INT|CHAR|CLOB|TEXT|BLOB", kind):
        return False
    if re.search("REAL|FLOA|DOUB", kind):
        return True
    if exact := re.fullmatch(r"(?:NUMERIC|DECIMAL)\s*(\(\s*\d+\s*(?:,\s*(\d+)\s*)?\))?", kind):
        return not exact[1] or int(exact[2] or 0) > 0
    return f"max(typeof({ENGINE.dialect.quote(name)}) = 'real')"
