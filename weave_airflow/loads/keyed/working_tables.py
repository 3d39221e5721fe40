"""A keyed load's temporary tables, and the pieces of SQL that all its steps share."""

from __future__ import annotations

from collections.abc import Iterable

from weave_airflow.loads.keyed.columns import TargetColumn

# The incoming rows; in the end, the accepted ones.
STAGE = "weave_stage"
# The keys that an incremental load is told to delete.
GONE = "weave_gone"
REJECTED = "weave_rejected"
CHANGES = "weave_changes"


def slots(fields: Iterable[TargetColumn], alias: str = "") -> str:
    return ", ".join(f"{alias}.{field.slot}" if alias else field.slot for field in fields)


def as_slots(fields: Iterable[TargetColumn]) -> str:
    """Selects them from the target, which is always `t`."""
    return ", ".join(f"t.{field.sql} AS {field.slot}" for field in fields)


def same(fields: Iterable[TargetColumn], left: str, right: str) -> str:
    """Compares two working tables."""
    return " AND ".join(f"{left}.{field.slot} = {right}.{field.slot}" for field in fields)


def same_as_target(fields: Iterable[TargetColumn], alias: str) -> str:
    """SQLite compares by the left side's collation, so every step has the working table there."""
    return " AND ".join(f"{alias}.{field.slot} = t.{field.sql}" for field in fields)


def known(values: Iterable[str]) -> str:
    return " AND ".join(f"{value} IS NOT NULL" for value in values)
