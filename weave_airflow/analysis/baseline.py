"""What is usual for a series of measurements, and whether ordinary variation explains a new one."""

from __future__ import annotations

import calendar
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

MIN_BASELINE = 4
SIGMAS = 2
MIN_SHARE = 0.05
# Two-sided. Healthy noisy data then gives a high-confidence finding in about 2 runs of 1,000.
PREDICTION_P = 0.002


@dataclass(frozen=True, slots=True)
class Point:
    at: datetime
    value: float


@dataclass(frozen=True, slots=True)
class Baseline:
    mean: float
    deviation: float
    size: int

    @classmethod
    def of(cls, values: Sequence[float]) -> Baseline:
        return cls(float(np.mean(values)), float(np.std(values, ddof=1)), len(values))

    def is_above(self, value: float, floor: float) -> bool:
        """More than two standard deviations over the mean, and at least 5% and `floor` over it."""
        excess = value - self.mean
        return excess > SIGMAS * self.deviation and excess >= max(MIN_SHARE * self.mean, floor)

    def prediction_margin(self) -> float:
        """Half the width of the Student-t interval for the next value."""
        from scipy.special import stdtrit  # slow to import, and most runs never need it

        return float(stdtrit(self.size - 1, 1 - PREDICTION_P / 2)) * self.deviation * math.sqrt(1 + 1 / self.size)


def without_far_outliers(values: Sequence[float]) -> Sequence[float]:
    """Leaves out rare spikes. Values that are a fifth of the series or more are part of its pattern."""
    median = float(np.median(values))
    robust_deviation = 1.4826 * float(np.median([abs(value - median) for value in values]))
    reach = max(6 * robust_deviation, 0.5 * abs(median))
    kept = [value for value in values if abs(value - median) <= reach]
    return kept if len(kept) > 0.8 * len(values) and len(kept) >= MIN_BASELINE else values


def _days_to_month_end(at: datetime) -> int:
    return calendar.monthrange(at.year, at.month)[1] - at.day


_SEASONS: dict[str, Callable[[datetime], int]] = {
    "on that weekday": datetime.weekday,
    "at that hour": lambda at: at.hour,
    "at that point of the month": lambda at: _days_to_month_end(at) if at.day > 24 else -at.day,
}


def why_a_rise_is_ordinary(latest: Point, recent: Sequence[float], history: Sequence[Point]) -> str | None:
    """The ordinary explanation of a high value, if there is one."""
    usual = Baseline.of(without_far_outliers(recent))
    limit = usual.mean + usual.prediction_margin()
    if latest.value <= limit:
        return f"it is within the ordinary variation of {usual.size} runs"
    # A season has too few values for an interval of its own, so it borrows the relative width of the usual one.
    tolerance = max(limit / usual.mean if usual.mean > 0 else 1, 1 + MIN_SHARE)
    for when, season in _SEASONS.items():
        peers = sorted(point.value for point in history if season(point.at) == season(latest.at))
        if len(peers) >= 2:
            typical = peers[(len(peers) - 1) // 2]
            if typical > limit and latest.value <= typical * tolerance:
                return f"earlier runs {when} were much the same"
    return None
