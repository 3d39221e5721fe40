"""A DataFrame's values as each driver takes them. NaN, NaT, NA and None are all NULL."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from weave_airflow.engines.writing import Writer
from weave_airflow.loads.keyed.columns import TargetColumn
from weave_airflow.loads.keyed.working_tables import slots

_ROWS_AT_A_TIME = 50_000


def copy_in(
    db: Writer, table: str, frame: pd.DataFrame, fields: Sequence[TargetColumn], key: Sequence[TargetColumn]
) -> None:
    columns = [_fitted(frame.iloc[:, place], field) for place, field in enumerate(fields)]
    for start in range(0, len(frame), _ROWS_AT_A_TIME):
        parts = (column.iloc[start : start + _ROWS_AT_A_TIME] for column in columns)
        rows = zip(
            *(_values(part, field, field in key) for part, field in zip(parts, fields, strict=True)), strict=True
        )
        if db.dialect == "sqlite":
            marks = ", ".join("?" * len(fields))
            db.connection.executemany(f"INSERT INTO {table} ({slots(fields)}) VALUES ({marks})", rows)
            continue
        with db.connection.cursor().copy(f"COPY {table} ({slots(fields)}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


def for_duckdb(frame: pd.DataFrame, fields: Sequence[TargetColumn]) -> pd.DataFrame:
    return pd.DataFrame({field.name: _fitted(frame.iloc[:, place], field) for place, field in enumerate(fields)})


def _fitted(column: pd.Series, field: TargetColumn) -> pd.Series:
    column, kind = column.reset_index(drop=True), field.type.lower()
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if "json" in kind:
        return column.astype(object).map(lambda v: json.dumps(v) if isinstance(v, dict | list) else v)
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_convert(UTC)
        return column if "with time zone" in kind or field.dialect == "sqlite" else column.dt.tz_localize(None)
    if column.dtype.kind == "f" and any(word in kind for word in ("int", "char", "text")):
        # One missing value makes pandas hold whole numbers as floats, and 7.0 is not the key 7.
        present = column.dropna()
        if (present % 1 == 0).all() and (present.abs() < 2**63).all():
            return column.astype("Int64")
    return column


def _values(column: pd.Series, field: TargetColumn, is_key: bool) -> list[Any]:
    if column.dtype.kind == "M" and isinstance(column.dtype, np.dtype) and field.dialect == "postgres":
        # Making a Timestamp of each takes longer than all the rest.
        values = column.to_numpy().astype("datetime64[us]").tolist()
    else:
        values = column.tolist()
    for place in np.flatnonzero(column.isna()):
        values[place] = None
    if column.dtype.kind in "iufb":
        return values  # type: ignore[no-any-return]
    if is_key and not field.is_text:
        # A blank is to be rejected, and would fail the copy.
        values = [None if isinstance(value, str) and not value.strip(" ") else value for value in values]
    return [_for_sqlite(value, field) for value in values] if field.dialect == "sqlite" else values


def _for_sqlite(value: Any, field: TargetColumn) -> Any:
    if isinstance(value, datetime):
        is_day = field.type.lower() == "date" and value.time() == time()
        return value.date().isoformat() if is_day else value.isoformat(" ")
    if isinstance(value, date | time | Decimal | UUID):
        return str(value)
    # The driver would store a NumPy number's bytes.
    return value.item() if isinstance(value, np.generic) else value
