"""Exact counts of rows and empty values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from weave_airflow.model.measurement import ColumnCount, Counts
from weave_airflow.warehouse.gauges.engine import Field

# With two results a column, under the least of the engines' limits: Oracle's 1,000.
_COLUMNS_A_QUERY = 400


def count(source: str, fields: Sequence[Field], ask: Callable[[str], Sequence[Sequence[Any]]]) -> Counts:
    rows, columns = 0, []
    for start in range(0, max(len(fields), 1), _COLUMNS_A_QUERY):
        batch = fields[start : start + _COLUMNS_A_QUERY]
        results = ["count(*)"]
        for field in batch:
            results.append(field.filled or f"count({field.sql})")
            if isinstance(field.decimal, str):
                results.append(field.decimal)
        named = ", ".join(f"{result} AS c{place}" for place, result in enumerate(results))
        answers = iter(ask(f"SELECT {named} FROM {source}")[0])
        # Someone else may write between two queries, so each one's empty values go by its own rows.
        seen = int(next(answers))
        rows = max(rows, seen)
        for field in batch:
            nulls = seen - int(next(answers))
            decimal = bool(next(answers)) if isinstance(field.decimal, str) else field.decimal
            columns.append(ColumnCount(field.name, field.type, nulls, decimal))
    return Counts(rows, tuple(columns))
