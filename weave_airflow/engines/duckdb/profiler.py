"""Measures DuckDB tables, in a read-only transaction."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
from airflow.providers.duckdb.hooks.duckdb import DuckDBHook

from weave_airflow.engines.duckdb import ENGINE
from weave_airflow.engines.interface import Address
from weave_airflow.engines.profiling import LOCKED, NOT_A_TABLE, OUT_OF_TIME, Budget, Profiler, UnmeasuredError
from weave_airflow.engines.pushdown import Field, PushdownProfiler, TableSchema
from weave_airflow.model.binning import Quantiles, grid
from weave_airflow.model.tables import Table

_DECIMAL = re.compile(r"FLOAT|DOUBLE|DECIMAL\(\d+,[1-9]\d*\)")
_NAMED = (
    "lower(database_name) = lower(coalesce(nullif($1, ''), current_database())) "
    "AND lower(schema_name) = lower(coalesce(nullif($2, ''), current_schema()))"
)

# One sort is faster than quantile_disc at hundreds of fractions.
_SKETCH = """
SELECT k, len(sorted),
  list_select(sorted, [greatest(1, ceil(f * len(sorted)))::BIGINT FOR f IN '{fractions}'::DOUBLE[]])
FROM (SELECT k, list_sort(list(v)) AS sorted FROM ({sample}) UNPIVOT (v FOR k IN (*)) WHERE isfinite(v) GROUP BY k)
"""


def open_profiler(address: Address) -> Profiler:
    hook = DuckDBHook(duckdb_conn_id=address.connection.conn_id, database=address.database)
    hook.airflow_connection = address.connection
    place = hook.get_database()
    if place.startswith(":memory:"):
        raise UnmeasuredError("is in a database that lives in the task's memory")
    hosted = place.startswith(("md:", "motherduck:"))
    if hosted and not address.is_named:
        raise UnmeasuredError("is on MotherDuck, and [weave] connections does not name its connection")
    # The hook's own settings would clash with those of a connection that the task still holds.
    connect = partial(duckdb.connect, place) if address.is_direct else hook.get_conn
    return PushdownProfiler(
        lambda: DuckDbReader(connect) if hosted or Path(place).expanduser().exists() else None, ENGINE.dialect
    )


class DuckDbReader:
    cells_per_second = 2e10

    def __init__(self, connect: Callable[[], duckdb.DuckDBPyConnection]) -> None:
        # Not opened read-only: one process cannot have a file open in two ways, and the task may still hold it.
        try:
            self._connection = connect()
        except duckdb.IOException as error:
            locked = "set lock" in str(error)
            raise UnmeasuredError(LOCKED if locked else "is in a file that could not be read") from None
        self._connection.execute("BEGIN TRANSACTION READ ONLY")

    def schema_of(self, table: Table, budget: Budget) -> TableSchema | None:
        # In a name of two parts, the first may be the database.
        for catalog, schema in [(table.catalog, table.schema), *([] if table.catalog else [(table.schema, "main")])]:
            name = (catalog, schema, table.name)
            query = "SELECT database_name, schema_name, table_oid, estimated_size FROM duckdb_tables()"
            if found := self.rows(f"{query} WHERE {_NAMED} AND lower(table_name) = lower($3)", budget, *name):
                return self._described(table, budget, *found[0])
            if self.rows(f"FROM duckdb_views() WHERE {_NAMED} AND lower(view_name) = lower($3)", budget, *name):
                raise UnmeasuredError(NOT_A_TABLE)
        return None

    def quantiles(
        self, described: TableSchema, fields: Sequence[Field], share: float, points: int, budget: Budget
    ) -> dict[str, Quantiles]:
        columns = ", ".join(f'{field.sql}::DOUBLE AS "{place}"' for place, field in enumerate(fields))
        sample = f"SELECT {columns} FROM {described.sql}"
        if share < 1:
            # DuckDB's own seeded sample differs from run to run. Row ids go on rising after a DELETE.
            if any(field.name.lower() == "rowid" for field in described.fields):
                sample += " QUALIFY hash(row_number() OVER ())"
            else:
                [(first,)] = self.rows(f"SELECT min(rowid) FROM {described.sql}", budget)
                sample += f" WHERE hash(rowid - {first or 0})"
            sample += f" < {int(share * 2**64)}::UBIGINT"
        query = _SKETCH.format(sample=sample, fractions=list(grid(points)))
        return {fields[int(k)].name: Quantiles(count, tuple(values)) for k, count, values in self.rows(query, budget)}

    def rows(self, query: str, budget: Budget, *parameters: str | int) -> list[Any]:
        finished = threading.Event()
        watch = threading.Thread(target=self._interrupt, args=(finished, budget.left()), daemon=True)
        watch.start()
        try:
            return self._connection.execute(query, parameters).fetchall()
        except duckdb.InterruptException:
            raise UnmeasuredError(OUT_OF_TIME) from None
        finally:
            finished.set()
            watch.join()

    def close(self) -> None:
        self._connection.close()

    def _described(
        self, table: Table, budget: Budget, catalog: str, schema: str, oid: int, rows: int | None
    ) -> TableSchema:
        query = "SELECT column_name, data_type FROM duckdb_columns() WHERE database_name = $1 AND table_oid = $2"
        columns = self.rows(f"{query} ORDER BY column_index", budget, catalog, oid)
        fields = tuple(
            Field(name, ENGINE.dialect.quote(name), kind, bool(_DECIMAL.fullmatch(kind))) for name, kind in columns
        )
        return TableSchema(ENGINE.dialect.quote(catalog, schema, table.name), fields, rows or 0)

    def _interrupt(self, finished: threading.Event, seconds: float) -> None:
        """Again and again, since one that comes before the query has started is forgotten."""
        while not finished.wait(seconds):
            self._connection.interrupt()
            seconds = 0.05
