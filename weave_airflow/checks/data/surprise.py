"""How unlike its earlier batches one figure of a batch is."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from weave_airflow.checks.baseline import MIN_BASELINE, Point
from weave_airflow.checks.data.series import LASTING, Judged
from weave_airflow.model.batch import Batch

# Before a series has shown its own scatter, it is taken to have this many points' worth of a modest one.
_PRIOR_POINTS = 3
_DRAWN = 20


@dataclass(frozen=True, slots=True)
class Surprise:
    value: float
    usual: float
    # Chance does not explain it, within its share of the table's budget.
    is_sure: bool
    # The furthest that it has been before, on that side.
    furthest: float
    drawn: dict[str, Any]


def scatter(errors: Sequence[float], prior: float) -> tuple[float, int]:
    """A deviation that rare spikes do not move, and its degrees of freedom."""
    sizes = sorted(map(abs, errors))
    limit = 3 * 1.4826 * median(sizes) if sizes else 0
    squares = sum(min(size, limit) ** 2 for size in sizes)
    return math.sqrt((squares + _PRIOR_POINTS * prior**2) / max(len(sizes) + _PRIOR_POINTS - 1, 1)), len(
        sizes
    ) + _PRIOR_POINTS - 1


def reach(deviation: float, freedom: int, alpha: float) -> float:
    from scipy.special import stdtrit  # slow to import

    return float(stdtrit(freedom, 1 - alpha / 2)) * deviation


def drawing(points: Sequence[Point], low: float, high: float) -> dict[str, Any]:
    """`points` are newest first."""
    history = [{"at": each.at.isoformat(timespec="seconds"), "value": round(each.value, 4)} for each in points[:_DRAWN]]
    return {"history": history[::-1], "usual": [round(max(low, 0), 4), round(high, 4)]}


def has_lasted(judged: Judged, figure: Callable[[Batch], float | None], value: float, usual: float) -> bool:
    """Whether the batches just before it, or just after it, are nearer to it than to what was usual."""
    for side in (judged.every_earlier, judged.later):
        near = [found for batch in side[: 2 * LASTING] if (found := figure(batch)) is not None][:LASTING]
        if len(near) == LASTING and all(abs(each - value) < abs(each - usual) for each in near):
            return True
    return False


def of_share(
    judged: Judged, counted: Callable[[Batch], int | None], least: float, *, learns: bool = True
) -> Surprise | None:
    """None unless the share of rows has moved by `least`, and further than it does."""

    def share(batch: Batch) -> float | None:
        return None if not batch.rows or (found := counted(batch)) is None else min(max(found / batch.rows, 0), 1)

    value = share(judged.batch)
    earlier = [(batch, found) for batch in judged.earlier if (found := share(batch)) is not None]
    if value is None or len(earlier) < MIN_BASELINE:
        return None
    shares = [found for _, found in earlier]
    usual = median(shares)
    peers = [found for batch, found in earlier if batch.at.weekday() == judged.batch.at.weekday()]
    if abs(value - usual) < least or (learns and has_lasted(judged, share, value, usual)):
        return None
    if len(peers) >= 2 and len(peers) < len(shares) and abs(value - median(peers)) < abs(value - usual) / 2:
        return None

    # On this scale a share's own noise does not depend on its size.
    def angle(of: float) -> float:
        return math.asin(math.sqrt(of))

    noise = 0.5 / math.sqrt(judged.batch.rows)
    deviation, freedom = scatter([angle(each) - angle(usual) for each in shares], noise)
    deviation, distance = max(deviation, noise) * math.sqrt(1 + 1 / len(shares)), abs(angle(value) - angle(usual))
    # A share that has never moved has the noise of its rows alone, which is known.
    freedom = 1000 if min(shares) == max(shares) else freedom
    if distance <= reach(deviation, freedom, judged.alpha * 10):
        return None
    margin = reach(deviation, freedom, judged.alpha)
    points = [Point(judged.batch.at, value), *(Point(batch.at, found) for batch, found in earlier)]
    drawn = drawing(points, min(*shares, usual - least), max(*shares, usual + least))
    return Surprise(value, usual, distance > margin, max(shares) if value > usual else min(shares), drawn)
