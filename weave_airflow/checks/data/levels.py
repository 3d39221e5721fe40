"""The size of a column's values in a batch, against the sizes in earlier ones."""

from __future__ import annotations

import math
from collections.abc import Iterator
from statistics import median

from weave_airflow.checks.baseline import MIN_BASELINE, Point
from weave_airflow.checks.data.series import Judged
from weave_airflow.checks.data.surprise import drawing, has_lasted, reach, scatter
from weave_airflow.model.batch import FINE_VALUES, Batch
from weave_airflow.model.verdict import Problem

LEAST_FACTOR, SURE_FACTOR, COARSE_FACTOR = 1.25, 1.5, 4
# A level that has moved by this much of a logarithm moves by itself.
WANDERS = 0.2
_UNITS = (10, 12, 24, 60, 100, 1000, 1024, 3600, 1e6)
_LEVEL_BATCHES = 7


def as_a_factor(logarithm: float) -> str:
    size = math.exp(min(abs(logarithm), 700))
    unit = min(_UNITS, key=lambda each: abs(math.log(each / size)))
    is_a_unit = abs(math.log(unit / size)) < 0.15
    shown = f"{unit if is_a_unit else float(f'{size:.2g}'):,.10g}"
    return (
        f"about {shown} times {'larger' if logarithm > 0 else 'smaller'} than before"
        + ", as after a change of unit" * is_a_unit
    )


def judge_levels(judged: Judged) -> Iterator[Problem]:
    for name, (values, level, width) in judged.batch.levels.items():

        def level_of(batch: Batch, name: str = name) -> float | None:
            return batch.levels[name][1] if name in batch.levels else None

        earlier = [(batch, found) for batch in judged.earlier if (found := level_of(batch)) is not None]
        if len(earlier) < MIN_BASELINE:
            continue
        levels = [found for _, found in earlier]
        usual = median(levels[:_LEVEL_BATCHES])
        is_coarse = min(values, earlier[0][0].levels[name][0]) < FINE_VALUES
        moved = level - usual
        if abs(moved) < math.log(COARSE_FACTOR if is_coarse else LEAST_FACTOR) or has_lasted(
            judged, level_of, level, usual
        ):
            continue
        errors = [
            found - median(levels[place + 1 : place + 1 + _LEVEL_BATCHES]) for place, found in enumerate(levels[:-1])
        ]
        noise = max(width / math.sqrt(values), 0.15 if is_coarse else 0.01)
        deviation, freedom = scatter(errors, noise)
        deviation = max(deviation, noise)
        peers = [found for batch, found in earlier if batch.at.weekday() == judged.batch.at.weekday()]
        if abs(moved) <= reach(deviation, freedom, judged.alpha * 10):
            continue
        if 2 <= len(peers) < len(levels) and abs(level - median(peers)) < abs(moved) / 2:
            continue
        furthest = max(map(abs, errors))
        is_sure = abs(moved) > max(reach(deviation, freedom, judged.alpha), math.log(SURE_FACTOR), 2 * furthest)
        if furthest > WANDERS:
            # Weather or a queue has its extremes. A wrong unit moves all values alike, and so keeps their width.
            widths = [batch.levels[name][2] for batch, _ in earlier]
            is_sure &= abs(moved) > math.log(COARSE_FACTOR) and width <= 1.5 * max(widths) + 0.05
        # Drawn against what is usual, since a level is near the values themselves.
        points = [
            Point(batch.at, math.exp(min(found - usual, 700))) for batch, found in ((judged.batch, level), *earlier)
        ]
        margin = max(reach(deviation, freedom, judged.alpha * 10), math.log(LEAST_FACTOR))
        yield judged.problem(
            f'The values of "{name}" in {judged.rows} are {as_a_factor(moved)}.',
            {"factor": float(f"{math.exp(min(moved, 700)):.3g}")}
            | drawing(points, math.exp(-margin), math.exp(margin)),
            None if is_sure else "this column has moved nearly as far before, or chance could explain it",
            name,
        )
