"""The task that finds each DAG's tables, before any DAG is judged by them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from weave_airflow.operators.own import discreet
from weave_airflow.operators.shard import ShardOperator

if TYPE_CHECKING:
    from airflow.sdk import Context


class FindTablesOperator(ShardOperator):
    """Puts one shard's part of the index in XCom. The first shard also searches the files for a DAG id used twice."""

    @discreet
    def execute(self, context: Context) -> None:
        from weave_airflow.airflow_io.files.duplicate_dag_ids import local_bundles, search_files
        from weave_airflow.model.keys import INDEX_XCOM_KEY
        from weave_airflow.model.tables import IndexPart
        from weave_airflow.scan.client import task_client
        from weave_airflow.scan.scanner import bench

        with task_client(context) as server, bench() as judge:
            entries = judge.index_entries(dag for page in self.parsed_pages(server, judge) for dag in page.dags)
            seal = server.seal
        files = None
        if self.shard["number"] == 0:
            own = context["ti"].bundle_instance  # type: ignore[attr-defined]
            files = search_files({own.name: own.path} | local_bundles())
        context["ti"].xcom_push(INDEX_XCOM_KEY, seal.close(IndexPart(entries, files), IndexPart))
