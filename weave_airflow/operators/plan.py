"""The first task of a scan."""

from __future__ import annotations

from typing import TYPE_CHECKING

from weave_airflow.operators.own import OwnOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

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
