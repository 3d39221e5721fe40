"""DuckDB. Only the task that writes a file may open it, so a scan asks it nothing."""

from weave_airflow.engines.interface import FileEngine
from weave_airflow.sql.dialect import Dialect

ENGINE = FileEngine(
    Dialect("duckdb", "DuckDB", temporary_schema="temp", use_sets_catalog=True),
    default_schema="main",
    needs=("duckdb", "airflow.providers.duckdb"),
    measure=f"{__name__}.profiler:open_profiler",
    write=f"{__name__}.writer:DuckDbWriter",
    may_bill=False,
)
