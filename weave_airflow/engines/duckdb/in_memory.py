"""Lends DuckDB's SQL to a table that has no engine: a lakehouse table, or Parquet files."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from importlib.util import find_spec

from weave_airflow.engines.duckdb import ENGINE
from weave_airflow.engines.profiling import Budget, UnmeasuredError
from weave_airflow.engines.pushdown import Opened
from weave_airflow.engines.versions import Version
from weave_airflow.model.tables import Table

MOST_VALUES = 20_000_000


@contextmanager
def opened_in_memory(version: Version, budget: Budget) -> Iterator[Opened]:
    if not all(map(find_spec, ENGINE.needs)):
        raise UnmeasuredError("has no engine of its own, and the extra weave-airflow[duckdb] is not installed here")
    if version.stored_rows * len(version.columns) > MOST_VALUES:
        raise UnmeasuredError(f"has no engine of its own, and holds over {MOST_VALUES:,} values")
    import duckdb
    import pyarrow as pa

    from weave_airflow.engines.duckdb.profiler import DuckDbReader

    parts = budget.run(lambda: list(version.read([column.name for column in version.columns])))
    if not parts:
        raise UnmeasuredError("came out with no rows")
    connection = duckdb.connect()
    connection.from_arrow(pa.concat_tables(pa.table(part) for part in parts)).create("t")
    del parts
    with closing(DuckDbReader(lambda: connection)) as reader:
        described = reader.schema_of(Table("", "", "main", "t"), budget)
        assert described is not None
        yield Opened(described, ENGINE.dialect, partial(reader.rows, budget=budget))
