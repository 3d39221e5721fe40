"""Before and after a task: finds out cheaply whether there is anything to measure, and only then measures."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from weave_airflow.airflow_io.definitions.live import read_task_definition
from weave_airflow.model.definition import SqlText, TaskDefinition
from weave_airflow.observe import hook_sql
from weave_airflow.settings import policy_settings
from weave_airflow.warehouse.lakehouse.opening import as_lakehouse_uri

if TYPE_CHECKING:
    from airflow.sdk import Context


def before(context: Context, started: float) -> None:
    hook_sql.start()
    definition, lakehouses = _declared(context["task"])
    if definition.may_write or lakehouses:
        from weave_airflow.measure.measuring import Measuring

        Measuring(context, started).before(definition, lakehouses)


def after(context: Context, started: float) -> None:
    definition, lakehouses = _declared(context["task"])
    # What a stock operator's hook sent is its SQL again.
    observed = hook_sql.sent() if definition.incomplete_reason or definition.in_house else None
    if definition.may_write or lakehouses or observed:
        from weave_airflow.measure.measuring import Measuring

        Measuring(context, started).after(definition, lakehouses, observed)


def _declared(task: Any) -> tuple[TaskDefinition, list[str]]:
    """The task's templates have been rendered by now, so even SQL from XCom is known."""
    definition = read_task_definition(task, policy_settings().operators)
    scripts = (
        replace(
            s,
            steps=tuple(replace(step, templated=False) if isinstance(step, SqlText) else step for step in s.steps),
        )
        for s in definition.scripts
    )
    assets = [asset for asset in task.outlets if isinstance(getattr(asset, "uri", None), str)]
    lakehouses = [uri for asset in assets if (uri := as_lakehouse_uri(asset.uri, asset.extra))]
    return replace(definition, scripts=tuple(scripts), outlets=tuple(asset.uri for asset in assets)), lakehouses
