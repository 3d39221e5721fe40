"""The schedule family, as a sensor: it may have to wait for a cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseSensorOperator

from weave_airflow.operators.own import discreet
from weave_airflow.operators.shard import ShardOperator
from weave_airflow.settings import settings

if TYPE_CHECKING:
    from airflow.sdk import Context

_TRIES = 3


class ScheduleSensor(ShardOperator, BaseSensorOperator):
    """Compares one shard's scheduled events with the runs that they started and the cluster jobs that fire them.

    It gives up its worker slot between tries at a cluster that does not answer, and after the last says unchecked.
    """

    family = "schedule"

    def __init__(self, **kwargs: Any) -> None:
        kwargs |= {"mode": "reschedule", "poke_interval": settings().cluster_retry_seconds}
        super().__init__(**kwargs)

    @discreet
    def poke(self, context: Context) -> bool:
        from weave_airflow.checks.engine import judge
        from weave_airflow.checks.schedule import SCHEDULE
        from weave_airflow.model import snapshot
        from weave_airflow.scan.client import task_client
        from weave_airflow.schedules.cluster import read_namespaces

        with task_client(context) as server:
            pages = list(self.pages(server, runs=False, schedules=True))
            namespaces = read_namespaces(dag for page in pages for dag in page.dags)
            if any(each.may_recover for each in namespaces.values()) and context["task_reschedule_count"] + 1 < _TRIES:
                self.remarks.append("A cluster did not answer. Trying again later.")
                return False
            outcomes = [
                judge(SCHEDULE, dag, snapshot.Context(page.as_of, namespaces=namespaces), page.as_of)
                for page in pages
                for dag in page.dags
            ]
            self.hand_over(context, server, outcomes)
        return True
