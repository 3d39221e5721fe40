"""Quantile sketches, and the shift between two of them."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from weave_airflow.model.measurement import Sketch

# A larger table is sketched from a sample of about this many rows.
SAMPLE_ROWS = 50_000
BINS = 10
# An empty bin counts as this share, so that the score stays finite.
_LEAST_SHARE = 1e-4


def points_for(columns: int) -> int:
    """A very wide table gets coarser sketches, so that they stay small."""
    return 161 if columns <= 100 else 41


@cache
def grid(points: int) -> tuple[float, ...]:
    """Fractions from 0 to 1 that crowd at both ends, where a shift thins a bin and small errors count most."""
    return tuple((1 - math.cos(math.pi * step / (points - 1))) / 2 for step in range(points))


def ranks(count: int, points: int) -> list[int]:
    """The places, from 1, of a sketch's values among `count` sorted ones: SQL's percentile_disc."""
    return [max(1, math.ceil(fraction * count)) for fraction in grid(points)]


def compact(sketch: Sketch) -> Sketch:
    """Seven digits, where that moves a value a negligible part of the way to its neighbours.

    A repeated value stays whole: it must equal itself in the other version.
    """
    values = (-math.inf, *sketch.values, math.inf)
    kept = []
    for low, value, high in zip(values, values[1:], values[2:], strict=False):
        short = float(f"{value:.7g}")
        kept.append(short if abs(short - value) < min(value - low, high - value) / 1000 else value)
    return Sketch(sketch.count, tuple(kept))


@dataclass(frozen=True, slots=True)
class Shift:
    # The population stability index over ten quantile bins of the earlier version.
    score: float
    # The chance of bins at least this different, were both versions drawn from one distribution.
    chance: float


def shift(before: Sketch, after: Sketch) -> Shift:
    from scipy.special import chdtrc

    edges = sorted({_quantile(before, step / BINS) for step in range(1, BINS)})
    if len(edges) == 1:
        # Nearly all one value. With one edge, a fall below that value would stay in its bin.
        edges.insert(0, math.nextafter(edges[0], -math.inf))
    old, new = (_shares(sketch, edges) for sketch in (before, after))
    floored = [(max(a, _LEAST_SHARE), max(b, _LEAST_SHARE)) for a, b in zip(old, new, strict=True)]
    score = sum((b - a) * math.log(b / a) for a, b in floored)
    n, m = before.count, after.count
    terms = [n * m * (a - b) ** 2 / (n * a + m * b) for a, b in zip(old, new, strict=True) if a + b > 0]
    return Shift(score, float(chdtrc(max(len(terms) - 1, 1), sum(terms))))


def _quantile(sketch: Sketch, fraction: float) -> float:
    """Between two values that stand once each it interpolates. A repeated value is one that the column really holds."""
    fractions, values = grid(len(sketch.values)), sketch.values
    above = bisect_left(fractions, fraction)
    low, high = values[above - 1], values[above]
    if values.count(low) > 1 or values.count(high) > 1:
        return high if fractions[above] - fraction < fraction - fractions[above - 1] else low
    along = (fraction - fractions[above - 1]) / (fractions[above] - fractions[above - 1])
    return low * (1 - along) + high * along


def _shares(sketch: Sketch, edges: list[float]) -> list[float]:
    return [high - low for low, high in pairwise([0.0, *(_at_most(sketch, edge) for edge in edges), 1.0])]


def _at_most(sketch: Sketch, edge: float) -> float:
    fractions, values = grid(len(sketch.values)), sketch.values
    above = bisect_right(values, edge)
    if above in (0, len(values)):
        return float(above > 0)
    low, high = values[above - 1], values[above]
    # Where a value repeats, its run ends somewhere between the two fractions.
    repeats = values.count(low) > 1 or values.count(high) > 1
    along = 0.5 if repeats else (edge - low) / (high - low)
    share = fractions[above - 1] + along * (fractions[above] - fractions[above - 1])
    return round(share * sketch.count) / sketch.count
