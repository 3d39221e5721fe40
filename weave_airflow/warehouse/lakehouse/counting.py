"""A version's rows and empty values: from its metadata where that is exact, and otherwise by reading."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from weave_airflow.engines.profiling import TOO_LARGE, Budget, UnmeasuredError
from weave_airflow.engines.versions import Version
from weave_airflow.model.measurement import ColumnCount, Counts

# Generous, so that only a hopeless read is not begun.
_VALUES_A_SECOND = 200_000_000


def count(version: Version, budget: Budget) -> Counts:
    unknown = [column.name for column in version.columns if column.name not in version.nulls]
    rows, nulls = version.rows, Counter[str]()
    if rows is None or (rows and unknown):
        rows, nulls = _read(version, unknown, budget)
    nulls.update(version.nulls)
    return Counts(rows, tuple(ColumnCount(c.name, c.type, nulls[c.name], c.decimal) for c in version.columns))


def count_rows(version: Version, budget: Budget) -> int:
    return _read(version, [version.columns[0].name], budget)[0] if version.rows is None else version.rows


def _read(version: Version, names: Sequence[str], budget: Budget) -> tuple[int, Counter[str]]:
    if version.stored_rows * len(names) > _VALUES_A_SECOND * budget.left():
        raise UnmeasuredError(TOO_LARGE)
    rows, nulls = 0, Counter[str]()
    for batch in version.read(names):
        budget.left()
        rows += batch.num_rows
        nulls.update({name: batch.column(name).null_count for name in names})
    return rows, nulls
