"""A keyed load's temporary tables, and the pieces of SQL that all its steps share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from weave_airflow.loads.keyed.columns import TargetColumn
from weave_airflow.sql.identifiers import TableName

# The incoming rows; in the end, the accepted ones.
STAGE = "weave_stage"
# The keys that an incremental load is told to delete.
GONE = "weave_gone"
REJECTED = "weave_rejected"
CHANGES = "weave_changes"


def temporary(dialect: str, name: str) -> TableName:
    return TableName(dialect, "pg_temp" if dialect == "postgres" else "temp", name)


def create(dialect: str, name: str, query: str) -> str:
    # A pooler may hand the session to the next load.
    return f"CREATE TEMP TABLE {name} {'ON COMMIT DROP ' if dialect == 'postgres' else ''}AS {query}"


def prepare_for_joins(dialect: str, name: str, key: Sequence[TargetColumn]) -> list[str]:
    if dialect == "sqlite":
        return [f"CREATE INDEX temp.{name}_key ON {name} ({slots(key)})"]
    return [f"ANALYZE {name} ({slots(key)})"] if dialect == "postgres" else []


def slots(fields: Iterable[TargetColumn], alias: str = "") -> str:
    return ", ".join(f"{alias}.{field.slot}" if alias else field.slot for field in fields)


def as_slots(fields: Iterable[TargetColumn]) -> str:
    """Of the target, which is always `t`."""
    return ", ".join(f"t.{field.sql} AS {field.slot}" for field in fields)


def same(fields: Iterable[TargetColumn], left: str, right: str) -> str:
    """Between two working tables."""
    return " AND ".join(f"{left}.{field.slot} = {right}.{field.slot}" for field in fields)


def same_as_target(fields: Iterable[TargetColumn], alias: str) -> str:
    """SQLite compares by the left side's collation, so every step has the working table there."""
    return " AND ".join(f"{alias}.{field.slot} = t.{field.sql}" for field in fields)


def known(values: Iterable[str]) -> str:
    return " AND ".join(f"{value} IS NOT NULL" for value in values)
