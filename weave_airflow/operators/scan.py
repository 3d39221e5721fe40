"""The tasks of a scan that are no family's. Each imports its work as it runs, so that parsing the DAG stays light."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from weave_airflow.operators.own import OwnOperator, discreet

if TYPE_CHECKING:
    from airflow.sdk import Context

    from weave_airflow.scan.protocol import Plan
    from weave_airflow.scan.shard import ServerSource

PLAN_XCOM_KEY = "weave_plan"


class PlanScanOperator(OwnOperator):
    """Divides the deployment into shards, and returns them for the check tasks to be mapped over."""

    def execute(self, context: Context) -> list[dict[str, int]]:
        from pydantic import TypeAdapter

        from weave_airflow.scan.client import task_client
        from weave_airflow.scan.protocol import Plan

        with task_client(context) as server:
            plan = server.get("/internal/plan", Plan)
        self.log.info("Shards: %d.", plan.shards)
        context["ti"].xcom_push(PLAN_XCOM_KEY, TypeAdapter(Plan).dump_json(plan).decode())
        return [{"number": number, "of": plan.shards} for number in range(plan.shards)]


class ShardOperator(OwnOperator):
    def __init__(self, *, shard: dict[str, int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.shard = shard

    @contextmanager
    def source(self, context: Context) -> Iterator[ServerSource]:
        from weave_airflow.scan.client import task_client
        from weave_airflow.scan.shard import ServerSource

        with task_client(context) as server:
            yield ServerSource(server, self.shard, self.remarks)


class FindTablesOperator(ShardOperator):
    """Puts one shard's part of the index in XCom."""

    @discreet
    def execute(self, context: Context) -> None:
        from weave_airflow.scan.shard import find_tables

        with self.source(context) as source:
            find_tables(context["ti"], source)


def finders_among(tasks: Iterable[Any]) -> list[str]:
    return [task.task_id for task in tasks if getattr(task, "operator_class", None) is FindTablesOperator]


class PublishFindingsOperator(OwnOperator):
    """Stores what the check tasks upstream left in XCom. A shard that left nothing is stored as unchecked."""

    def __init__(self, *, trigger_rule: Any = "all_done", **kwargs: Any) -> None:
        super().__init__(trigger_rule=trigger_rule, **kwargs)

    @discreet
    def execute(self, context: Context) -> None:
        from weave_airflow.scan.client import task_client
        from weave_airflow.scan.shard import publish

        classes = {task.task_id: getattr(task, "operator_class", type(task)) for task in self.upstream_list}
        families = {task_id: cls.family for task_id, cls in classes.items() if hasattr(cls, "family")}
        finders = finders_among(self.get_flat_relatives(upstream=True))
        with task_client(context) as server:
            lacking = publish(context["ti"], server, self._plan(context), families, finders)
        self.remarks.append(f"The findings are stored. Shards that left none: {lacking}.")

    def _plan(self, context: Context) -> Plan:
        from pydantic import TypeAdapter

        from weave_airflow.scan.protocol import Plan

        for task in self.dag.tasks:
            if isinstance(task, PlanScanOperator) and (
                plan := context["ti"].xcom_pull(task.task_id, key=PLAN_XCOM_KEY)
            ):
                return TypeAdapter(Plan).validate_json(plan)
        # Planning failed, so no check ran: the whole deployment is one shard that left nothing.
        run = context["dag_run"]
        return Plan(run.start_date or run.run_after, shards=1)
