"""Reads an allocation from its operator's fields, for the rule and for the operator itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from weave_airflow.airflow_io.definitions.fields import AT_RUN_TIME, Unknown
from weave_airflow.model.allocation import Allocation, Side


def read_allocation(get: Callable[[str], object], *, by_dimension: bool) -> Allocation:
    malformed: dict[str, str] = {}
    unknown: dict[str, str] = {}

    def read(argument: str, kind: type, wanted: str) -> Any:
        value = get(argument)
        parts = value.values() if isinstance(value, Mapping) else [value]
        if hidden := next((part for part in parts if isinstance(part, Unknown)), None):
            unknown[argument] = hidden.reason
        # Text is rendered later, as SQL is. Only a run can tell what a template makes of anything else.
        elif kind is not str and any(isinstance(part, str) and ("{{" in part or "{%" in part) for part in parts):
            unknown[argument] = AT_RUN_TIME.reason
        elif value is not None and not isinstance(value, kind):
            malformed[argument] = wanted
        else:
            return value
        return None

    def each(sides: tuple[Side, ...], suffix: str, kind: type, wanted: str) -> dict[Side, Any]:
        return {side: value for side in sides if (value := read(f"{side}_{suffix}", kind, wanted))}

    allocation = Allocation(by_dimension, malformed=malformed, unknown=unknown)
    mappings = each(allocation.inputs, "columns", Mapping, "a dict from each column's name to its role")
    return replace(
        allocation,
        tables=each((*allocation.inputs, Side.RESULT), "table", str, "a table's name"),
        columns={side: tuple((str(k), str(v)) for k, v in mapping.items()) for side, mapping in mappings.items()},
        filters=each((Side.SOURCE, Side.DRIVER), "filter", str, "a SQL condition"),
        sign_rule=read("sign_rule", str, "text") or allocation.sign_rule,
        append=bool(read("append", bool, "True or False")),
    )
