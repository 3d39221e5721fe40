"""DuckDB. Only the task that writes a file may open it, so a scan asks it nothing."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from weave_airflow.engines.interface import FileEngine
from weave_airflow.sql.dialect import Dialect
from weave_airflow.sql.names import Database

if TYPE_CHECKING:
    from airflow.sdk import Connection


class _DuckDb(FileEngine):
    def locate(self, connection: Connection, name: str | None) -> Database:
        """Its hook takes the file from the operator or the extras, before the host."""
        database, path = super().locate(connection, name), name or connection.extra_dejson.get("database")
        return (
            replace(database, server=f"{self.name}://{Path(path).resolve()}") if path and ":" not in path else database
        )


ENGINE = _DuckDb(
    Dialect("duckdb", "DuckDB", temporary_schema="temp", use_sets_catalog=True),
    default_schema="main",
    needs=("duckdb", "airflow.providers.duckdb"),
    measure=f"{__name__}.profiler:open_profiler",
    write=f"{__name__}.writer:DuckDbWriter",
    may_bill=False,
)
