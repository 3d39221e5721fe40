"""A table as a task left it, beside the last earlier version that held rows."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

from weave_airflow.engines.profiling import OUT_OF_TIME, Budget, UnmeasuredError
from weave_airflow.engines.versions import History, Version, VersionGoneError
from weave_airflow.model.measurement import (
    MOST_SPREAD_ROWS,
    MOST_SPREAD_SECONDS,
    TOO_MANY_ROWS,
    TOO_SLOW,
    Counts,
    Spread,
)
from weave_airflow.warehouse.lakehouse.counting import count, count_rows
from weave_airflow.warehouse.lakehouse.reasons import reason_for
from weave_airflow.warehouse.lakehouse.sketching import sketch

GONE = "no longer keeps its version from before the run"


def compare_versions(history: History, mark: str | None, budget: Budget) -> tuple[Counts, Spread, Spread]:
    latest = budget.run(history.latest)
    counts = budget.run(lambda: count(latest, budget))
    after = _timed(lambda limit: _spread(latest, counts.rows, limit), counts.rows, MOST_SPREAD_SECONDS, budget)
    if mark == history.mark():
        return counts, after, after
    if mark is None:
        return counts, after, Spread(0)

    def earlier(limit: Budget) -> Spread:
        try:
            for version in history.back_from(mark):
                limit.left()
                if rows := count_rows(version, limit):
                    # There would be nothing to compare its sketches with.
                    return (
                        Spread(rows, incomplete_reason=after.incomplete_reason)
                        if after.incomplete_reason
                        else _spread(version, rows, limit)
                    )
        except VersionGoneError:
            return Spread(0, incomplete_reason=GONE)
        return Spread(0)

    return counts, after, _timed(earlier, 0, MOST_SPREAD_SECONDS - after.seconds, budget)


def _spread(version: Version, rows: int, limit: Budget) -> Spread:
    if rows > MOST_SPREAD_ROWS:
        return Spread(rows, incomplete_reason=TOO_MANY_ROWS)
    return Spread(rows, sketch(version, rows, limit) if rows else {})


def _timed(work: Callable[[Budget], Spread], rows: int, seconds: float, budget: Budget) -> Spread:
    """Whatever goes wrong becomes a gap, so that the counts are kept."""
    started, out_of_time = time.monotonic(), OUT_OF_TIME
    try:
        left = budget.left()
        if seconds < left:
            out_of_time = TOO_SLOW
        limit = Budget(min(seconds, left))
        spread = limit.run(lambda: work(limit))
    except UnmeasuredError:
        spread = Spread(rows, incomplete_reason=out_of_time)
    except Exception as error:  # noqa: BLE001
        spread = Spread(rows, incomplete_reason=reason_for(error))
    return replace(spread, seconds=time.monotonic() - started)
