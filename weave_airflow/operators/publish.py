"""The last task of a scan."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from weave_airflow.operators.own import OwnOperator, discreet
from weave_airflow.operators.plan import PLAN_XCOM_KEY, PlanScanOperator
from weave_airflow.operators.tables import FindTablesOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

    from weave_airflow.scan.protocol import Plan


class PublishFindingsOperator(OwnOperator):
    """Stores what the check tasks upstream left in XCom. A shard that left nothing is stored as unchecked."""

    def __init__(self, *, trigger_rule: Any = "all_done", **kwargs: Any) -> None:
        super().__init__(trigger_rule=trigger_rule, **kwargs)

    @discreet
    def execute(self, context: Context) -> None:
        from airflow.sdk.execution_time.xcom import XCom

        from weave_airflow.model.finding import Outcome
        from weave_airflow.model.keys import FINDINGS_XCOM_KEY, INDEX_XCOM_KEY
        from weave_airflow.scan.client import task_client
        from weave_airflow.scan.protocol import Failure, Publication, Shard

        ti, plan = context["ti"], self._plan(context)
        outcomes: list[Outcome] = []
        failures, pushed = [], []
        with task_client(context) as server:
            for task_id, family in self._families().items():
                for number in range(plan.shards):
                    sealed = ti.xcom_pull(task_id, key=FINDINGS_XCOM_KEY, map_indexes=number)
                    if sealed is not None:
                        pushed.append((task_id, number))
                    if (opened := server.seal.open(sealed, list[Outcome])) is None:
                        failures.append(Failure(family, Shard(number, plan.shards)))
                    else:
                        outcomes += opened
            server.post("/internal/publish", Publication(plan.started_at, tuple(outcomes), tuple(failures)), int)
        self.remarks.append(f"The findings are stored. Shards that left none: {len(failures)}.")
        for task_id, number in pushed:
            XCom.delete(FINDINGS_XCOM_KEY, task_id, ti.dag_id, ti.run_id, number)
        upstream = self.get_flat_relative_ids(upstream=True)
        for task in self.dag.tasks:
            if getattr(task, "operator_class", None) is FindTablesOperator and task.task_id in upstream:
                for number in range(plan.shards):
                    XCom.delete(INDEX_XCOM_KEY, task.task_id, ti.dag_id, ti.run_id, number)

    def _families(self) -> dict[str, str]:
        classes = {task.task_id: getattr(task, "operator_class", type(task)) for task in self.upstream_list}
        return {task_id: cls.family for task_id, cls in classes.items() if hasattr(cls, "family")}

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
