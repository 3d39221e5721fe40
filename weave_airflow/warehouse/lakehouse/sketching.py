"""Sketches of a version's decimal columns, from every value.

No sample is drawn. Files have random names and are read in no fixed order, so a sample by position would differ
between two reads of the same data, and one by a hash of the values would take or leave all copies of a row together.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from weave_airflow.engines.profiling import Budget
from weave_airflow.engines.versions import Version
from weave_airflow.model.binning import Quantiles, binned, points_for, ranks
from weave_airflow.model.measurement import Sketch
from weave_airflow.warehouse.lakehouse.ranking import values_at

# 80 MB. Files are stored by column, so reading a few columns at a time reads nothing twice.
MOST_VALUES_HELD = 10_000_000


def sketch(version: Version, rows: int, budget: Budget) -> dict[str, Sketch]:
    names = [column.name for column in version.columns if column.decimal]
    at_once, points = max(1, MOST_VALUES_HELD // rows), points_for(len(names))
    sketches: dict[str, Sketch] = {}
    for start in range(0, len(names), at_once):
        sketches |= _sketch_together(version, names[start : start + at_once], rows, points, budget)
    return sketches


def _sketch_together(
    version: Version, names: Sequence[str], rows: int, points: int, budget: Budget
) -> dict[str, Sketch]:
    held, filled = np.empty((len(names), rows)), [0] * len(names)
    for batch in version.read(names):
        budget.left()
        for place, name in enumerate(names):
            values = batch.column(name).cast("float64", safe=False).to_numpy(zero_copy_only=False)
            finite = values[np.isfinite(values)]
            held[place, filled[place] : filled[place] + len(finite)] = finite
            filled[place] += len(finite)
    sketches = {}
    for name, column, count in zip(names, held, filled, strict=True):
        budget.left()
        if count:
            picked = values_at(column[:count], np.array(ranks(count, points)) - 1)
            sketches[name] = binned(Quantiles(count, tuple(picked.tolist())))
    return sketches
