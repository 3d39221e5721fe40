"""The engines whose SQL Weave only reads, and whose tables it counts through a common-sql hook."""

from weave_airflow.engines.interface import Engine
from weave_airflow.sql.dialect import Dialect

_PLAIN = ("oracle", "presto", "databricks", "clickhouse", "teradata", "exasol", "athena", "druid")

ENGINES = (
    Engine(Dialect("redshift"), port=5439, default_schema="public", asset_parts=3),
    Engine(Dialect("tsql", use_sets_catalog=True, ctes_see_all=True), ("mssql",), 1433, "dbo", asset_parts=3),
    Engine(Dialect("trino"), asset_parts=3),
    Engine(Dialect("hive"), ("hiveserver2",)),
    Engine(Dialect("spark"), ("spark_sql",)),
    *(Engine(Dialect(name)) for name in _PLAIN),
)
