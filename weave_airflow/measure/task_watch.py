"""Before and after a task: finds out cheaply whether there is anything to measure, and only then measures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from weave_airflow import observe
from weave_airflow.airflow_io.definitions.live import read_task_definition
from weave_airflow.model.definition import TaskDefinition, Use
from weave_airflow.model.tables import KnownBy, Write
from weave_airflow.settings import policy_settings

if TYPE_CHECKING:
    from airflow.sdk import Context


def before(context: Context, started: float) -> None:
    observe.start()
    definition, outlets = _declared(context["task"])
    if definition.may_write or outlets:
        from weave_airflow.measure.measuring import Measuring

        Measuring(context, started).before(definition, outlets)


def after(context: Context, started: float) -> None:
    definition, outlets = _declared(context["task"])
    # What a stock operator's hook sent is its SQL again.
    observed = observe.seen() if definition.incomplete_reason or definition.in_house else None
    if definition.may_write or outlets or observed:
        from weave_airflow.measure.measuring import Measuring

        Measuring(context, started).after(definition, outlets, observed)


def _declared(task: Any) -> tuple[TaskDefinition, list[Write]]:
    """The task's templates have been rendered by now, so even SQL from XCom is known."""
    definition = read_task_definition(task, policy_settings().operators)
    assets = {asset.uri: asset.extra for asset in task.outlets if isinstance(getattr(asset, "uri", None), str)}
    return replace(definition, outlets=tuple(assets)), list(_outlet_writes(assets)) if assets else []


def _outlet_writes(assets: Mapping[str, Mapping[str, object]]) -> Iterator[Write]:
    from weave_airflow.engines.registry import measured_as, table_of_asset

    for given, extra in assets.items():
        if (uri := measured_as(given, extra)) and (table := table_of_asset(uri)):
            yield Write(table, Use.APPENDS, KnownBy.OUTLET, uri=uri)
