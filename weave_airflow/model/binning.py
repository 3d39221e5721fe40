"""Turns a column's quantiles, which are rows' values, into a sketch, which may leave the worker."""

from __future__ import annotations

import math
import sys
from bisect import bisect_left, bisect_right, insort
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from weave_airflow.model.measurement import Sketch

FEWEST_VALUES = 50
FEWEST_IN_A_BIN = 5
BINS = 10
# A hair under each tenth, or 0.1 of 30 values would be the third on one engine and the fourth on another.
_DECILES = tuple(step / BINS - 1e-9 for step in range(1, BINS))


@dataclass(frozen=True, slots=True, repr=False)
class Quantiles:
    """A column's finite values at the fractions that `grid(len(values))` gives."""

    # How many values they were picked from: all, or a sample.
    count: int
    values: tuple[float, ...]


def points_for(columns: int) -> int:
    """A wider table gets coarser sketches, so that they stay small."""
    return 321 if columns <= 100 else 161


@cache
def grid(points: int) -> tuple[float, ...]:
    """Fractions from 0 to 1 that crowd at both ends, where a shift thins a bin and small errors count most.

    The deciles are among them, so that edges can be put right beside them.
    """
    fractions = [(1 - math.cos(math.pi * step / (points - 1))) / 2 for step in range(points)]
    for decile in _DECILES:
        fractions[round(math.acos(1 - 2 * decile) / math.pi * (points - 1))] = decile
    return tuple(fractions)


def ranks(count: int, points: int) -> list[int]:
    """The places, from 1, of the quantiles among `count` sorted ones: SQL's percentile_disc."""
    return [math.ceil(fraction * count) or 1 for fraction in grid(points)]


def binned(quantiles: Quantiles) -> Sketch:
    """Each edge is the roundest number in a stretch that several rows span, so no one row sets it."""
    count = quantiles.count
    if count < FEWEST_VALUES:
        return Sketch(count)
    known = dict(zip(ranks(count, len(quantiles.values)), quantiles.values, strict=True))
    places, values = list(known), list(known.values())
    cuts: list[tuple[int, float]] = [(0, -math.inf), (count, math.inf)]
    for place in (*(math.ceil(decile * count) for decile in _DECILES), *places):
        if not FEWEST_IN_A_BIN <= place <= count - FEWEST_IN_A_BIN:
            continue
        low, high = values[bisect_right(places, place - 2) - 1], values[bisect_left(places, place + 3)]
        edge = roundest(low, high)
        if low < edge < high:
            cut = (round(_at_most(places, values, edge)), edge)
            after = bisect_left(cuts, cut)
            if min(cut[0] - cuts[after - 1][0], cuts[after][0] - cut[0]) >= FEWEST_IN_A_BIN:
                insort(cuts, cut)
    # An open end that holds a much-repeated value gets a distant edge, or the value could move unseen.
    least = values[bisect_left(places, FEWEST_IN_A_BIN)]
    most = values[bisect_right(places, count - FEWEST_IN_A_BIN) - 1]
    if least == most:
        least = most = _finite(float(f"{most:.1e}"))
    reach = (most / 4 - least / 4) or abs(most) / 16 or 1
    for end, neighbour, value, way in ((0, cuts[1][0], least, -1), (count, cuts[-2][0], most, 1)):
        if is_crowded(abs(end - neighbour), count):
            edge = roundest(*sorted(_finite(value + way * far * reach) for far in (0.5, 2)))
            outside = abs(end - round(_at_most(places, values, edge)))
            insort(cuts, (end - way * outside if outside >= FEWEST_IN_A_BIN else end, edge))
    return Sketch(count, tuple(edge for _, edge in cuts[1:-1]), tuple(b - a for (a, _), (b, _) in pairwise(cuts)))


def is_crowded(rows: int, count: int) -> bool:
    """Whether a bin holds so many that they are mostly one value: others would have been split."""
    return rows > max(3 * FEWEST_IN_A_BIN, count / 40)


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits strictly between two, or else `low`."""
    if low < 0 < high:
        return 0.0
    middle = low / 2 + high / 2
    return next((short for digits in range(17) if low < (short := float(f"{middle:.{digits}e}")) < high), low)


def _finite(value: float) -> float:
    return max(-sys.float_info.max, min(value, sys.float_info.max))


def _at_most(places: list[int], values: list[float], edge: float) -> float:
    """How many values are at most the edge. It is exact where the quantiles leave none out beside the edge."""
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
