"""A DataFrame's values as each driver takes them. NaN, NaT, NA and None are all NULL."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import UTC
from typing import Any

import numpy as np
import pandas as pd

from weave_airflow.engines.writing import Writer
from weave_airflow.loads.keyed.columns import TargetColumn
from weave_airflow.loads.keyed.working_tables import slots

_ROWS_AT_A_TIME = 50_000


def copy_in(
    db: Writer, table: str, frame: pd.DataFrame, fields: Sequence[TargetColumn], key: Sequence[TargetColumn]
) -> None:
    fitted_frame = fitted(db, frame, fields)
    for start in range(0, len(frame), _ROWS_AT_A_TIME):
        part = fitted_frame.iloc[start : start + _ROWS_AT_A_TIME]
        columns = (_values(db, part[field.name], field, field in key) for field in fields)
        db.copy_in(table, slots(fields), zip(*columns, strict=True))


def fitted(db: Writer, frame: pd.DataFrame, fields: Sequence[TargetColumn]) -> pd.DataFrame:
    columns = {field.name: _fitted(db, frame.iloc[:, place], field) for place, field in enumerate(fields)}
    return pd.DataFrame(columns, copy=False)


def _fitted(db: Writer, column: pd.Series, field: TargetColumn) -> pd.Series:
    column, kind = column.reset_index(drop=True), field.type.lower()
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if "json" in kind:
        return column.astype(object).map(lambda v: json.dumps(v) if isinstance(v, dict | list) else v)
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_convert(UTC)
        return column if "with time zone" in kind or db.dialect.typeless else column.dt.tz_localize(None)
    if column.dtype.kind == "f" and any(word in kind for word in ("int", "char", "text")):
        # One missing value makes pandas hold whole numbers as floats, and 7.0 is not the key 7.
        present = column.dropna()
        if (present % 1 == 0).all() and (present.abs() < 2**63).all():
            return column.astype("Int64")
    return column


def _values(db: Writer, column: pd.Series, field: TargetColumn, is_key: bool) -> list[Any]:
    if column.dtype.kind == "M" and isinstance(column.dtype, np.dtype) and not column.dt.nanosecond.any():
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
    return db.storable(values, field.type)
