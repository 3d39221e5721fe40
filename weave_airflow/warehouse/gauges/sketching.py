"""Which rows a table's sketches are taken from, and within what limits."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

from weave_airflow.engines.profiling import OUT_OF_TIME, Budget, UnmeasuredError
from weave_airflow.model.binning import Quantiles, binned, points_for
from weave_airflow.model.measurement import (
    MOST_SPREAD_ROWS,
    MOST_SPREAD_SECONDS,
    TOO_MANY_ROWS,
    TOO_SLOW,
    Sketch,
    Spread,
)
from weave_airflow.model.shift import SAMPLE_ROWS
from weave_airflow.warehouse.gauges.engine import Engine, Field, TableSchema, reasons_only

# The engine holds a sample of each in memory at once.
_COLUMNS_A_QUERY = 32
# A column that is mostly empty is sampled again, this many times as densely or a power of it.
_DENSER = 3


def spread(engine: Engine, described: TableSchema, fields: Sequence[Field], rows: int, budget: Budget) -> Spread:
    """A failure becomes a gap, so that the counts are not lost."""
    if not rows or not fields:
        return Spread(rows)
    if rows > MOST_SPREAD_ROWS:
        return Spread(rows, incomplete_reason=TOO_MANY_ROWS)
    started, left = time.monotonic(), 0.0
    try:
        left = budget.left()
        with reasons_only():
            sketches = _sketches(engine, described, fields, rows, Budget(min(left, MOST_SPREAD_SECONDS)))
    except UnmeasuredError as error:
        too_slow = str(error) == OUT_OF_TIME and left > MOST_SPREAD_SECONDS
        return Spread(rows, incomplete_reason=TOO_SLOW if too_slow else str(error), seconds=time.monotonic() - started)
    return Spread(rows, sketches, seconds=time.monotonic() - started)


def _sketches(
    engine: Engine, described: TableSchema, fields: Sequence[Field], rows: int, budget: Budget
) -> dict[str, Sketch]:
    points = points_for(len(fields))
    picked: dict[str, Quantiles] = {}
    waiting = {0: list(fields)}
    while waiting:
        density = min(waiting)
        group, share = waiting.pop(density), min(1.0, SAMPLE_ROWS * _DENSER**density / rows)
        for start in range(0, len(group), _COLUMNS_A_QUERY):
            picked |= engine.quantiles(described, group[start : start + _COLUMNS_A_QUERY], share, points, budget)
        for field in group if share < 1 else ():
            found = picked[field.name].count if field.name in picked else 0
            if found < SAMPLE_ROWS / 2:
                steps = math.ceil(math.log(SAMPLE_ROWS / 2 / max(found, 1), _DENSER))
                every_row = math.ceil(math.log(rows / SAMPLE_ROWS, _DENSER) + 1e-9)
                waiting.setdefault(min(density + steps, every_row), []).append(field)
    return {field.name: binned(picked[field.name]) for field in fields if field.name in picked}
