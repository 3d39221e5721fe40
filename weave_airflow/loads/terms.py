"""The terms that a load runs on: its limits, and what the run's conf asks for."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from weave_airflow.model.load import A_THIRD, Breach, Change, LoadResult

WAIVER = "ignore_stability_threshold"
_A_HANDFUL = 5


class InvalidLoadError(Exception):
    """The load cannot be attempted as it is declared. Nothing was read or changed."""


@dataclass(frozen=True, slots=True)
class Limits:
    max_delete_percent: float | None = 5
    max_update_percent: float | None = 20
    stability_min_rows: int = 1_000_000

    def __post_init__(self) -> None:
        for name in ("max_delete_percent", "max_update_percent"):
            percent = getattr(self, name)
            if percent is not None and not (_is_number(percent) and 0 <= percent <= 100):
                raise ValueError(f"{name} must be a number from 0 to 100, or None for no limit, not {percent!r}.")
        if not (_is_number(self.stability_min_rows) and self.stability_min_rows >= 0):
            raise ValueError(f"stability_min_rows must be a number, 0 or more, not {self.stability_min_rows!r}.")

    def breached_by(self, change: Change) -> tuple[Breach, ...]:
        deletes, updates = self.max_delete_percent, self.max_update_percent
        if change.held < self.stability_min_rows:
            # A small table may change much in a day. An empty or half-written source must still not empty it.
            deletes, updates = None if deletes is None or change.held <= _A_HANDFUL else max(deletes, A_THIRD), None
        limits = (
            *(() if deletes is None else (Breach("delete", change.deletes, deletes),)),
            *(() if updates is None else (Breach("update", change.updates, updates),)),
        )
        return tuple(each for each in limits if _is_breached(each, change.held))


def _is_breached(limit: Breach, held: int) -> bool:
    if limit.limit_percent == A_THIRD:
        return limit.count * 3 >= held
    # In floats, 7 rows of 1,000 are more than 0.7%.
    return limit.count * 100 > Fraction(str(limit.limit_percent)) * held


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


@dataclass(frozen=True, slots=True)
class Terms:
    limits: Limits = Limits()
    tolerant: bool = False
    waived: bool = False
    dry_run: bool = False

    def judge(self, proposed: LoadResult) -> LoadResult:
        breaches = self.limits.breached_by(proposed.change)
        return replace(proposed, tolerant=self.tolerant, breaches=breaches, waived=self.waived, dry_run=self.dry_run)


@dataclass(frozen=True, slots=True)
class Attempt:
    """The task instance that is loading."""

    dag_id: str
    task_id: str
    run_id: str
    map_index: int = -1


def switch(conf: Mapping[str, Any], key: str, default: bool = False) -> bool:
    value = conf.get(key)
    if value is not None and not isinstance(value, bool):
        raise InvalidLoadError(f'"{key}" in the run conf must be true or false, not {value!r:.80}.')
    return default if value is None else value


def texts(conf: Mapping[str, Any], key: str, what: str) -> list[str] | None:
    value = conf.get(key)
    if value is not None and not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
        raise InvalidLoadError(f'"{key}" in the run conf must be a list of {what}, not {value!r:.80}.')
    return value


def waivers(conf: Mapping[str, Any]) -> list[re.Pattern[str]]:
    try:
        return [re.compile(pattern) for pattern in texts(conf, WAIVER, "regular expressions") or ()]
    except re.error as error:
        raise InvalidLoadError(
            f'"{WAIVER}" in the run conf holds {error.pattern!r:.80}, which is no regular expression: {error.msg}.'
        ) from None


def waiver_for(task_id: str) -> dict[str, list[str]]:
    """A dot is the only character of a task id that means more in a pattern."""
    return {WAIVER: [task_id.replace(".", "[.]")]}
