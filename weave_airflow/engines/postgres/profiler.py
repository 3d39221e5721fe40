"""Measures PostgreSQL tables. Each query has a read-only transaction of its own."""

from __future__ import annotations

import math
import selectors
import time
from collections.abc import Sequence

import psycopg
from psycopg import pq, sql

from weave_airflow.engines.compiling import LOCK_SECONDS
from weave_airflow.engines.interface import Address
from weave_airflow.engines.postgres import ENGINE
from weave_airflow.engines.postgres.compiler import PostgresCompiler, rows_of
from weave_airflow.engines.profiling import (
    DENIED,
    FINITE,
    LOCKED,
    NOT_A_TABLE,
    OUT_OF_TIME,
    Budget,
    Profiler,
    UnmeasuredError,
)
from weave_airflow.engines.pushdown import Field, PushdownProfiler, TableSchema
from weave_airflow.model.binning import Quantiles, grid
from weave_airflow.model.tables import Table

_REASONS = {"55P03": LOCKED, "57014": OUT_OF_TIME, "42501": DENIED}
_WORKERS = "max_parallel_workers_per_gather"
_SETTINGS = {
    "lock_timeout": LOCK_SECONDS * 1000,
    # A policy that was turned on since the catalogue was read is then an error, not a filter.
    "row_security": "off",
    # Compiling hundreds of aggregates takes longer than running them, and cannot be stopped.
    "jit": "off",
    # A column's sample is then sorted without a temporary file.
    "work_mem": "'16MB'",
    "extra_float_digits": 1,
}

# A partition holds rows that its parent's policy guards, and a parent shows the rows of its partitions.
_TABLE = """
WITH RECURSIVE
  below(oid) AS (SELECT {oid} UNION SELECT inhrelid FROM pg_inherits JOIN below ON inhparent = below.oid),
  above(oid) AS (SELECT {oid} UNION SELECT inhparent FROM pg_inherits JOIN above ON inhrelid = above.oid)
SELECT
  (SELECT bool_or(relrowsecurity) FROM pg_class WHERE oid IN (TABLE below UNION TABLE above)),
  bool_and(relkind IN ('r', 'p', 'm')),
  sum(pg_relation_size(oid) / current_setting('block_size')::float8
      * CASE WHEN relpages > 0 AND reltuples > 0 THEN reltuples / relpages ELSE {rows_a_page} END)
FROM pg_class WHERE oid IN (TABLE below)
"""
# Until it is analysed, a table is taken to have rows of about 400 bytes.
_ROWS_A_PAGE = 20

# A domain counts as its base type. A numeric's scale is the low 11 bits of its modifier, signed.
_COLUMNS = """
WITH RECURSIVE typed(attnum, base, modifier) AS (
  SELECT attnum, atttypid, atttypmod FROM pg_attribute WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped
  UNION ALL
  SELECT attnum, typbasetype, typtypmod FROM typed JOIN pg_type ON oid = base WHERE typtype = 'd')
SELECT attname, format_type(atttypid, atttypmod), bool_or(
  base IN ('float4'::regtype, 'float8'::regtype)
  OR base = 'numeric'::regtype AND (modifier < 0 OR (modifier - 4) & 2047 BETWEEN 1 AND 1023)),
  attnum IN (SELECT indkey[0] FROM pg_index WHERE indrelid = {oid}
    UNION SELECT partattrs[0] FROM pg_partitioned_table WHERE partrelid = {oid})
FROM typed JOIN pg_attribute USING (attnum) WHERE attrelid = {oid}
GROUP BY attnum, 1, 2 ORDER BY attnum
"""

# Faster than count(column) where most rows are filled. IS NULL would hold for a composite of NULLs too.
_FILLED = "count(*) - count(*) FILTER (WHERE {} IS NOT DISTINCT FROM NULL)"


def open_profiler(address: Address) -> Profiler:
    return PushdownProfiler(lambda: PostgresReader(address), ENGINE.dialect)


class PostgresReader(PostgresCompiler):
    cells_per_second = 1e9
    _deadline = 0.0
    _settings = _SETTINGS

    def schema_of(self, table: Table, budget: Budget) -> TableSchema | None:
        name = ENGINE.dialect.quote(table.schema, table.name)
        query = f"SELECT to_regclass({sql.Literal(name).as_string()})::oid, current_database()"
        [(number, catalog)] = self.rows(query, budget)
        if table.catalog not in ("", catalog):
            raise UnmeasuredError("is in another database than the task's connection")
        if not number:
            return None
        oid = f"{number}::oid"
        [(guarded, stored, estimate)] = self.rows(_TABLE.format(oid=oid, rows_a_page=_ROWS_A_PAGE), budget)
        if guarded == "t":
            raise UnmeasuredError("has row-level security", restricted=True)
        if stored != "t":
            raise UnmeasuredError(NOT_A_TABLE)
        columns = self.rows(_COLUMNS.format(oid=oid), budget)
        quote = ENGINE.dialect.quote
        fields = tuple(
            Field(column, quote(column), kind, decimal == "t", _FILLED.format(quote(column)), is_indexed == "t")
            for column, kind, decimal, is_indexed in columns
        )
        return TableSchema(name, fields, float(estimate or 0))

    def rough_rows(self, described: TableSchema, budget: Budget) -> int:
        [[rows]] = self.rows(
            f"SELECT 100 * count(*) FROM {described.sql} TABLESAMPLE SYSTEM (1) REPEATABLE (1)", budget
        )
        return int(rows)

    def spare_a_process(self, budget: Budget) -> None:
        [[workers]] = self.rows(f"SHOW {_WORKERS}", budget)
        self._settings = self._settings | {_WORKERS: max(int(workers) - 1, 0)}

    def quantiles(
        self, described: TableSchema, fields: Sequence[Field], share: float, points: int, budget: Budget
    ) -> dict[str, Quantiles]:
        sample = f" TABLESAMPLE BERNOULLI ({share * 100}) REPEATABLE (1)" if share < 1 else ""
        # A filter on every value is slow. A sketch holds both extremes, so it shows whether one is needed.
        found = self._quantiles(described.sql + sample, fields, points, budget, "")
        if spoilt := [f for f in fields if f.name in found and not all(map(math.isfinite, found[f.name].values))]:
            for field in spoilt:
                del found[field.name]
            found |= self._quantiles(described.sql + sample, spoilt, points, budget, FINITE)
        return found

    def _quantiles(
        self, source: str, fields: Sequence[Field], points: int, budget: Budget, condition: str
    ) -> dict[str, Quantiles]:
        quantiles = "percentile_disc('{" + ",".join(map(repr, grid(points))) + "}'::float8[])"
        results = []
        for field in fields:
            only = f" FILTER (WHERE {field.sql} {condition})" if condition else ""
            results += [f"count({field.sql}){only}", f"{quantiles} WITHIN GROUP (ORDER BY {field.sql}){only}"]
        [row] = self.rows(f"SELECT {', '.join(results)} FROM {source}", budget)
        return {
            field.name: Quantiles(int(count), tuple(map(float, values.strip("{}").split(","))))
            for field, count, values in zip(fields, row[::2], row[1::2], strict=True)
            if values
        }

    def rows(self, query: str, budget: Budget) -> list[list[str]]:
        seconds = budget.left()
        self._deadline = time.monotonic() + seconds + 1
        settings = self._settings | {"statement_timeout": min(math.ceil(seconds * 1000), 2**31 - 1)}
        begin = "; ".join(["BEGIN READ ONLY", *(f"SET LOCAL {name} = {value}" for name, value in settings.items())])
        try:
            self._wire.send_query(f"{begin}; {query}".encode())
            answer = self._answer()
            self._wire.send_query(b"ROLLBACK")
            self._answer()
        except psycopg.Error:
            raise UnmeasuredError("is in a database that closed the connection") from None
        if answer.status != pq.ExecStatus.TUPLES_OK:
            code = (answer.error_field(pq.DiagnosticField.SQLSTATE) or b"").decode()
            raise UnmeasuredError(_REASONS.get(code, f"could not be measured (SQLSTATE {code})"))
        return rows_of(answer)

    def _wait(self, event: int) -> None:
        with selectors.PollSelector() as selector:
            selector.register(self._wire.socket, event)
            if not selector.select(self._deadline - time.monotonic()):
                raise UnmeasuredError(OUT_OF_TIME)
