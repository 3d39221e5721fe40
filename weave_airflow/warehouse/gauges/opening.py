"""From an Airflow connection's id to the gauge of its engine."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from airflow.sdk import Connection

from weave_airflow.engines.connections import DIALECTS, file_of
from weave_airflow.engines.profiling import Profiler, UnmeasuredError
from weave_airflow.engines.pushdown import PushdownProfiler
from weave_airflow.warehouse.gauges.engine import reasons_only

_MEASURED_UNASKED = ("postgres", "mysql", "sqlite", "duckdb")


def open_profiler(conn_id: str, database: str | None, allowed: Sequence[str]) -> Profiler:
    """`allowed` is [weave] connections. Nothing connects until the gauge is asked about a table."""
    named = any(fnmatchcase(conn_id, pattern) for pattern in allowed)
    unnamed = UnmeasuredError(f'is on the connection "{conn_id}", which [weave] connections does not name')
    if allowed and not named:
        raise unnamed
    try:
        connection = Connection.get(conn_id)
    except Exception:  # noqa: BLE001
        raise UnmeasuredError(f'is on the connection "{conn_id}", which could not be looked up') from None
    dialect = DIALECTS.get((connection.conn_type or "").lower())
    if dialect not in _MEASURED_UNASKED and not named:
        raise unnamed
    with reasons_only():
        try:
            return _gauge(dialect, connection, database, named=named)
        except ImportError:
            needed = f"the extra weave-airflow[{dialect}]" if dialect in _MEASURED_UNASKED else "its provider"
            raise UnmeasuredError(f"cannot be measured without {needed}") from None


def _gauge(dialect: str | None, connection: Connection, database: str | None, *, named: bool) -> Profiler:
    if dialect == "postgres":
        from weave_airflow.engines.postgres.profiler import PostgresEngine

        return PushdownProfiler(lambda: PostgresEngine(connection, database))
    if dialect == "sqlite":
        from weave_airflow.engines.sqlite.profiler import SqliteEngine

        path = file_of(connection)
        return PushdownProfiler(lambda: SqliteEngine(path) if path.exists() else None)
    if dialect == "mysql":
        from weave_airflow.engines.mysql.profiler import MySqlEngine

        return PushdownProfiler(lambda: MySqlEngine(connection, database))
    if dialect == "duckdb":
        from weave_airflow.engines.duckdb.profiler import duckdb_gauge

        return duckdb_gauge(connection, database, named=named)
    return _portable(dialect, connection, database)


def _portable(dialect: str | None, connection: Connection, database: str | None) -> Profiler:
    from airflow.providers.common.sql.hooks.sql import DbApiHook

    from weave_airflow.engines.other.profiler import PortableProfiler

    hook: Any = None
    with suppress(Exception):  # its provider is not installed
        hook = connection.get_hook()
    if not isinstance(hook, DbApiHook):
        raise UnmeasuredError(f'is on a "{connection.conn_type}" connection, which has no SQL hook here')
    if database:
        # As SQL operators pass it on.
        hook.schema = database
    return PortableProfiler(hook, dialect)
