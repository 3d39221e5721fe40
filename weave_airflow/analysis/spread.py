"""Quantile sketches, and the shift between two of them."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from weave_airflow.model.measurement import Sketch

# A larger table is sketched from a sample of about this many rows.
SAMPLE_ROWS = 100_000
BINS = 10
# An empty bin counts as this share, so that the score stays finite.
_LEAST_SHARE = 1e-4
# A hair under each tenth, or 0.1 of 30 values would be the third on one engine and the fourth on another.
_DECILES = tuple(step / BINS - 1e-9 for step in range(1, BINS))


def points_for(columns: int) -> int:
    """A wider table gets coarser sketches, so that they stay small."""
    return 321 if columns <= 100 else 161


@cache
def grid(points: int) -> tuple[float, ...]:
    """Fractions from 0 to 1 that crowd at both ends, where a shift thins a bin and small errors count most.

    The deciles are among them, so that the bins' edges are values that the column holds.
    """
    fractions = [(1 - math.cos(math.pi * step / (points - 1))) / 2 for step in range(points)]
    for decile in _DECILES:
        fractions[round(math.acos(1 - 2 * decile) / math.pi * (points - 1))] = decile
    return tuple(fractions)


def ranks(count: int, points: int) -> list[int]:
    """The places, from 1, of a sketch's values among `count` sorted ones: SQL's percentile_disc."""
    return [math.ceil(fraction * count) or 1 for fraction in grid(points)]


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


def deciles(sketch: Sketch) -> list[float]:
    return [sketch.values[bisect_left(grid(len(sketch.values)), decile)] for decile in _DECILES]


def shift(before: Sketch, after: Sketch) -> Shift:
    from scipy.special import chdtrc

    edges = sorted(set(deciles(before)))
    if len(edges) == 1:
        # Nearly all one value. With one edge, a fall below that value would stay in its bin.
        edges.insert(0, math.nextafter(edges[0], -math.inf))
    old, new = (_shares(sketch, edges) for sketch in (before, after))
    floored = [(max(a, _LEAST_SHARE), max(b, _LEAST_SHARE)) for a, b in zip(old, new, strict=True)]
    score = sum((b - a) * math.log(b / a) for a, b in floored)
    n, m = before.count, after.count
    terms = [n * m * (a - b) ** 2 / (n * a + m * b) for a, b in zip(old, new, strict=True) if a + b > 0]
    return Shift(score, float(chdtrc(max(len(terms) - 1, 1), sum(terms))))


def _shares(sketch: Sketch, edges: list[float]) -> list[float]:
    known = dict(zip(ranks(sketch.count, len(sketch.values)), sketch.values, strict=True))
    places, values = list(known), list(known.values())
    counts = [0, *(_at_most(places, values, edge) for edge in edges), sketch.count]
    return [(high - low) / sketch.count for low, high in pairwise(counts)]


def _at_most(places: list[int], values: list[float], edge: float) -> float:
    """How many values are at most the edge. It is exact where the sketch leaves none out beside the edge."""
    above = bisect_right(values, edge)
    if above in (0, len(values)):
        return places[-1] if above else 0
    low, high = values[above - 1], values[above]
    # The run of a value that repeats ends, or starts, anywhere among those left out.
    low_repeats, high_repeats = above - bisect_left(values, low) > 1, bisect_right(values, high) - above > 1
    # Halved, since the difference of two finite values may not be finite.
    along = (edge / 2 - low / 2) / (high / 2 - low / 2 or 1)
    if low_repeats and high_repeats:
        along = 0.5
    elif low_repeats:
        along = (1 + along) / 2
    elif high_repeats:
        along /= 2
    return places[above - 1] + along * (places[above] - places[above - 1] - 1)
