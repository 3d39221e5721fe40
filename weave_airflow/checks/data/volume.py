"""How many rows a batch should have, by its weekday, its point of the month, the trend and the latest level."""

from __future__ import annotations

import calendar
import math
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from statistics import median

from weave_airflow.checks.baseline import Point
from weave_airflow.checks.data.series import ALARM_BUDGET, Judged
from weave_airflow.checks.data.surprise import drawing, has_lasted, reach, scatter
from weave_airflow.model.batch import Batch
from weave_airflow.model.verdict import Problem
from weave_airflow.model.wording import count

# A holiday moves a business's day by up to about a third, and no calendar tells Weave of one.
SURE_FALL, SURE_RISE = 0.62, 1.6
LEAST_CHANGE = 0.1
_LEVEL_BATCHES = 7
_PRIOR = 0.04


def _size(batch: Batch) -> float:
    return math.log(batch.rows + 1)


def _season(earlier: Sequence[Batch]) -> Callable[[datetime], float]:
    """Gives how far each weekday, or each hour, stands from the batches around it."""
    is_hourly = (earlier[0].at - earlier[-1].at).total_seconds() < len(earlier) * 20 * 3600
    sizes = list(map(_size, earlier))
    width = 12 if is_hourly else 3
    apart: dict[int, list[float]] = {}
    for place, batch in enumerate(earlier):
        start = max(min(place - width, len(sizes) - 2 * width - 1), 0)
        apart.setdefault(batch.at.hour if is_hourly else batch.at.weekday(), []).append(
            sizes[place] - median(sizes[start : start + 2 * width + 1])
        )
    # One batch makes no season, unless it stands far out.
    seasons = {key: median(its) for key, its in apart.items() if len(apart) > 1 and (its[1:] or abs(its[0]) > 0.3)}
    return lambda at: seasons.get(at.hour if is_hourly else at.weekday(), 0.0)


def expected_rows(judged: Judged) -> tuple[float, float, int]:
    """Gives the logarithm of what is expected, and the deviation of such forecasts with its degrees of freedom."""
    earlier = judged.earlier[:56]
    season = _season(earlier)
    plain = [_size(batch) - season(batch.at) for batch in earlier]
    errors = [value - median(plain[place + 1 : place + 1 + _LEVEL_BATCHES]) for place, value in enumerate(plain[:-2])]
    trend = median(errors) if len(errors) >= 5 else 0.0
    expected = max(median(plain[:_LEVEL_BATCHES]) + trend + season(judged.batch.at), 0)
    deviation, freedom = scatter([error - trend for error in errors], _PRIOR)
    # Counting has a noise of its own, which a steady feed lacks.
    noise = math.exp(-expected / 2) if len({batch.rows for batch in earlier}) > 1 else 0
    return expected, max(deviation, noise), freedom


def judge_rows(judged: Judged) -> Iterator[Problem]:
    if not judged.is_new:
        return
    batch, (expected, deviation, freedom) = judged.batch, expected_rows(judged)
    usual, distance = math.expm1(expected), abs(_size(judged.batch) - expected)
    ratio = (batch.rows + 1) / (usual + 1)
    is_none = (
        not batch.rows
        and usual >= 10
        and sum(not each.rows for each in judged.earlier[:28] if _is_like(each, batch)) == 0
    )
    if not is_none and (
        abs(ratio - 1) < LEAST_CHANGE or abs(batch.rows - usual) < 3 or distance <= reach(deviation, freedom, 0.02)
    ):
        return
    season = _season(judged.earlier[:56])
    if batch.rows and has_lasted(
        judged, lambda each: _size(each) - season(each.at) + season(batch.at), _size(batch), expected
    ):
        return
    ordinary = None if is_none else _ordinary(judged, ratio, distance > reach(deviation, freedom, ALARM_BUDGET / 2))
    margin = max(reach(deviation, freedom, 0.02), LEAST_CHANGE)
    points = [Point(each.at, each.rows) for each in (batch, *judged.every_earlier)]
    details = {"rows": batch.rows, "mean": round(usual, 1), "deviation": round(usual * deviation, 1)}
    details["factor"] = times(batch.rows, usual)
    is_ = "is" if batch.rows == 1 else "are"
    yield judged.problem(
        f"There {is_} {count(batch.rows, 'row')} {judged.which}, against about {usual:,.0f} expected.",
        details | drawing(points, usual * math.exp(-margin), usual * math.exp(margin)),
        ordinary,
    )


def times(rows: float, expected: float) -> float:
    return float(f"{max(rows, 0) / max(expected, 1):.4g}")


def _is_like(other: Batch, batch: Batch) -> bool:
    return other.at.weekday() == batch.at.weekday()


def _ordinary(judged: Judged, ratio: float, is_sure: bool) -> str | None:
    batch, every = judged.batch, judged.every_earlier
    if not is_sure:
        return f"it is within the ordinary variation of {len(judged.earlier)} batches"
    if SURE_FALL < ratio < SURE_RISE:
        return "a holiday or a busy day could explain it"
    season = _season(judged.earlier[:56])
    now, *plain = (_size(each) - season(each.at) for each in (batch, *every))
    peers = [
        size
        for each, size in zip(every, plain, strict=True)
        if _day_of_month(each.at) == _day_of_month(batch.at) and (batch.at - each.at).days > 7
    ]
    if peers and abs(median(peers) - now) < abs(median(plain) - now) / 2:
        return "earlier batches at that point of the month were much the same"
    if (
        batch.at.weekday() >= 5
        and not any(_is_like(each, batch) for each in every)
        and (batch.at - every[-1].at).days > 2
    ):
        return "no earlier batch fell on that day of the weekend"
    return None


def _day_of_month(at: datetime) -> int:
    return at.day - calendar.monthrange(at.year, at.month)[1] if at.day > 24 else at.day
