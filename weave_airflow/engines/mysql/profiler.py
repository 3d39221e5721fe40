"""Measures MySQL 8 and MariaDB tables, in a read-only session."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import mysql.connector

from weave_airflow.engines.interface import Address
from weave_airflow.engines.mysql import ENGINE
from weave_airflow.engines.mysql.compiler import MySqlCompiler
from weave_airflow.engines.profiling import (
    DENIED,
    LOCKED,
    MISSING,
    NOT_A_TABLE,
    OUT_OF_TIME,
    Budget,
    Profiler,
    UnmeasuredError,
)
from weave_airflow.engines.pushdown import Field, PushdownProfiler, TableSchema
from weave_airflow.model.binning import Quantiles, grid, ranks
from weave_airflow.model.tables import Table

_REASONS = {
    1205: LOCKED,
    **dict.fromkeys((1028, 1969, 3024), OUT_OF_TIME),
    **dict.fromkeys((1044, 1142, 1143), DENIED),
    **dict.fromkeys((1049, 1146), MISSING),
}
_DECIMAL = re.compile(r"float|double|decimal\(\d+,[1-9]")

# There is no aggregate for percentiles, and MariaDB scans again for each mention of a CTE. So one sample is turned
# into (column, value) pairs and ranked. The LIMIT has it drawn once, not once a column. INTERVAL searches the grid
# for a fraction that falls on this rank, with room for rounding.
_SKETCH = """
SELECT k, n, r, v FROM (
  SELECT k, v, row_number() OVER (PARTITION BY k ORDER BY v) AS r, count(*) OVER (PARTITION BY k) AS n FROM (
    SELECT k, CASE k {cases} END + 0e0 AS v
    FROM (SELECT {columns} FROM {table} WHERE {picked} LIMIT 18446744073709551615) AS sample
    CROSS JOIN ({places}) AS places) AS pairs
  WHERE v IS NOT NULL) AS ranked
WHERE INTERVAL((r + 1e-3) / n, {fractions}) > INTERVAL((r - 1 - 1e-3) / n, {fractions})
"""


def open_profiler(address: Address) -> Profiler:
    return PushdownProfiler(lambda: MySqlReader(address), ENGINE.dialect)


class MySqlReader(MySqlCompiler):
    cells_per_second = 2e8

    def schema_of(self, table: Table, budget: Budget) -> TableSchema | None:
        name = ENGINE.dialect.quote(table.schema, table.name)
        try:
            columns = [
                (_text(row[0]), _text(row[1]), bool(row[3])) for row in self.rows(f"SHOW COLUMNS FROM {name}", budget)
            ]
        except UnmeasuredError as error:
            if str(error) == MISSING:
                return None
            raise
        query = (
            "SELECT table_type, table_rows FROM information_schema.tables WHERE table_schema = %s AND table_name = %s"
        )
        found = self.rows(query, budget, table.schema or self._schema or "", table.name)
        if found and "VIEW" in _text(found[0][0]):
            raise UnmeasuredError(NOT_A_TABLE)
        fields = (
            Field(column, ENGINE.dialect.quote(column), kind, bool(_DECIMAL.match(kind)), is_indexed=is_indexed)
            for column, kind, is_indexed in columns
        )
        return TableSchema(name, tuple(fields), float(found[0][1] or 0) if found else 0)

    def quantiles(
        self, described: TableSchema, fields: Sequence[Field], share: float, points: int, budget: Budget
    ) -> dict[str, Quantiles]:
        filled = " OR ".join(f"{field.sql} IS NOT NULL" for field in fields)
        query = _SKETCH.format(
            table=described.sql,
            columns=", ".join(f"{field.sql} AS c{place}" for place, field in enumerate(fields)),
            cases=" ".join(f"WHEN {place} THEN c{place}" for place in range(len(fields))),
            places=" UNION ALL ".join(f"SELECT {place} AS k" for place in range(len(fields))),
            picked=f"rand(1) < {share:e} AND ({filled})" if share < 1 else filled,
            fractions=", ".join(f"{fraction:.17e}" for fraction in grid(points)),
        )
        found: dict[tuple[int, int], dict[int, float]] = defaultdict(dict)
        for place, count, rank, value in self.rows(query, budget):
            found[place, count][rank] = float(value)
        return {
            fields[place].name: Quantiles(count, tuple(values[rank] for rank in ranks(count, points)))
            for (place, count), values in found.items()
        }

    def rows(self, query: str, budget: Budget, *parameters: str) -> list[Any]:
        seconds = min(budget.left(), 1e6)
        milliseconds = math.ceil(seconds * 1000)
        # Each server takes the other's setting for a comment. MySQL would give yesterday's estimate of rows.
        limit = (
            f"SET SESSION lock_wait_timeout = @@lock_wait_timeout /*M! , max_statement_time = {milliseconds / 1000} */"
            f" /*!80003 , max_execution_time = {milliseconds}, information_schema_stats_expiry = 0 */"
        )
        try:
            self._connection.read_timeout = math.ceil(seconds) + 1
            cursor = self._connection.cursor()
            cursor.execute(limit)
            cursor.execute(query, parameters)
            return list(cursor.fetchall())
        except mysql.connector.Error as error:
            raise UnmeasuredError(_REASONS.get(error.errno, f"could not be measured (error {error.errno})")) from None


def _text(value: str | bytes | bytearray) -> str:
    """MySQL 8 gives parts of its catalogue as bytes."""
    return value if isinstance(value, str) else value.decode()
