"""The shift between two sketches."""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass
from itertools import accumulate, pairwise

from weave_airflow.model.binning import BINS, is_crowded, roundest
from weave_airflow.model.measurement import Sketch

# A larger table is sketched from a sample of about this many rows.
SAMPLE_ROWS = 100_000
# An empty bin counts as this share, so that the score stays finite.
_LEAST_SHARE = 1e-4


@dataclass(frozen=True, slots=True)
class Shift:
    # The population stability index over ten quantile bins of the earlier version.
    score: float
    # Of the earlier version and of the later: how many values it has, and each bin's share of them.
    counts: tuple[int, int]
    shares: list[tuple[float, float]]

    @property
    def chance(self) -> float:
        """Of bins at least this different, were both versions drawn from one distribution."""
        from scipy.special import chdtrc

        n, m = self.counts
        terms = [n * m * (a - b) ** 2 / (n * a + m * b) for a, b in self.shares if a + b > 0]
        return float(chdtrc(max(len(terms) - 1, 1), sum(terms)))


class _Curve:
    """How many of a sketch's values are under any number."""

    def __init__(self, sketch: Sketch) -> None:
        self.sketch, self.edges = sketch, sketch.edges
        self.under = list(accumulate(sketch.counts[:-1]))

    def decile_edges(self) -> list[int]:
        """The places of the edges nearest over each tenth. An edge may stand a few rows short of its tenth."""
        count, last = self.sketch.count, len(self.edges) - 1
        short = max(2, count / 400)
        return [bisect_left(self.under, tenth * count / BINS - short, 0, last) for tenth in range(1, BINS)]

    def at(self, edge: float, like: _Curve | None = None) -> float:
        """Where a crowded bin's rows lie is unknown. They are taken to lie as those of `like` do."""
        place = bisect_left(self.edges, edge)
        if place < len(self.edges) and self.edges[place] == edge:
            return self.under[place]
        if place == 0:
            return self._beyond(edge, 0, 1)
        if place == len(self.edges):
            return self.sketch.count - self._beyond(edge, -1, -1)
        low, high, rows = self.edges[place - 1], self.edges[place], self.sketch.counts[place]
        # Halved, since the difference of two finite values may not be finite.
        along = (edge / 2 - low / 2) / (high / 2 - low / 2 or 1)
        if like and is_crowded(rows, self.sketch.count):
            start, here, end = (like.at(each) for each in (low, edge, high))
            along = float(here - start > end - here) if end > start else along
        return self.under[place - 1] + along * rows

    def _beyond(self, edge: float, end: int, inward: int) -> float:
        """An open end thins out as fast as the bins beside it do."""
        rows = self.sketch.counts[end]
        if not rows:
            return 0
        outside = list(accumulate(self.sketch.counts[::inward]))
        edges = self.edges[::inward]
        far = min(bisect_left(outside, 3 * rows), len(edges) - 1)
        span = abs(edges[far] / 2 - edges[0] / 2)
        return rows * (rows / outside[far]) ** (abs(edge / 2 - edges[0] / 2) / span) if span else rows


def deciles(sketch: Sketch) -> list[float]:
    """Round numbers near them."""
    curve, edges = _Curve(sketch), sketch.edges
    found = []
    for place in curve.decile_edges():
        crowded = place and is_crowded(sketch.counts[place], sketch.count)
        found.append(roundest(edges[place - 1], edges[place]) if crowded else edges[place])
    return found


def shift(before: Sketch, after: Sketch) -> Shift:
    earlier, later = _Curve(before), _Curve(after)
    places = sorted(set(earlier.decile_edges()))
    if len(places) == 1 and places[0]:
        # Nearly all one value. With one edge, a fall below that value would stay in its bin.
        places.insert(0, places[0] - 1)
    old = _shares([earlier.under[place] for place in places], before.count)
    new = _shares([later.at(before.edges[place], like=earlier) for place in places], after.count)
    shares = list(zip(old, new, strict=True))
    floored = [(max(a, _LEAST_SHARE), max(b, _LEAST_SHARE)) for a, b in shares]
    return Shift(sum((b - a) * math.log(b / a) for a, b in floored), (before.count, after.count), shares)


def _shares(under: list[float], count: int) -> list[float]:
    return [(high - low) / count for low, high in pairwise([0, *under, count])]
