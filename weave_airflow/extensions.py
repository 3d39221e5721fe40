"""Loads what other packages add through an entry point. One that cannot be loaded is told of, and left out."""

from __future__ import annotations

from functools import cache
from importlib.metadata import entry_points
from typing import Any

RULES_GROUP, ENGINES_GROUP = "weave_airflow.rules", "weave_airflow.engines"


@cache
def extensions(group: str, kinds: tuple[type, ...]) -> tuple[list[Any], list[str]]:
    """Gives the values, and a notice for each that is missing from them."""
    values, notices = [], []
    for point in sorted(entry_points(group=group), key=lambda point: point.value):
        try:
            value = point.load()
            why = None if isinstance(value, kinds) else f"it is no {' or '.join(kind.__name__ for kind in kinds)}"
        except Exception as error:  # noqa: BLE001
            why = f"importing it raised {type(error).__name__}"
        if why:
            notices.append(f"Weave does without the extension {point.value}: {why}.")
        else:
            values.append(value)
    return values, notices
