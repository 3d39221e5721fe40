"""One operator for each family of checks."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from weave_airflow.operators.own import discreet
from weave_airflow.operators.shard import ShardOperator
from weave_airflow.operators.tables import FindTablesOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

    from weave_airflow.model.tables import Index
    from weave_airflow.scan.sealing import Seal


class CheckOperator(ShardOperator):
    """Judges one shard of DAGs by one family."""

    family: ClassVar[str]
    # It belongs downstream of FindTablesOperator. The others need run history instead.
    needs_tables: ClassVar[bool] = False

    @discreet
    def execute(self, context: Context) -> None:
        from weave_airflow.model.snapshot import Dag
        from weave_airflow.scan.client import task_client
        from weave_airflow.scan.scanner import bench

        with (
            task_client(context) as server,
            bench(lambda dag_id: server.get("/internal/definition", Dag, dag_id=dag_id)) as judge,
        ):
            if self.needs_tables:
                judge.use_index(self._index(context, server.seal))
            pages = self.parsed_pages(server, judge) if self.needs_tables else self.pages(server, runs=True)
            outcomes = [judge.judge(self.family, dag, page.as_of) for page in pages for dag in page.dags]
            self.hand_over(context, server, outcomes)

    def _index(self, context: Context, seal: Seal) -> Index:
        from weave_airflow.model.keys import INDEX_XCOM_KEY
        from weave_airflow.model.tables import Index, IndexPart

        finders = [t.task_id for t in self.dag.tasks if getattr(t, "operator_class", None) is FindTablesOperator]
        pull, shards = context["ti"].xcom_pull, range(self.shard["of"])
        pushed = [pull(task_id, key=INDEX_XCOM_KEY, map_indexes=number) for task_id in finders for number in shards]
        parts = [part for sealed in pushed if (part := seal.open(sealed, IndexPart))]
        return Index(parts, None if len(parts) == len(shards) else "this scan could not find every DAG's tables")


class ConfigurationChecksOperator(CheckOperator):
    """SQL that does not compile, work listed twice, and references to DAGs or tasks that do not exist."""

    family = "configuration"
    needs_tables = True


class OrderChecksOperator(CheckOperator):
    """Tasks that can run before the table they read is written."""

    family = "order"
    needs_tables = True


class RunChecksOperator(CheckOperator):
    """Failed runs, slow runs, and failures hidden in green runs."""

    family = "runs"


class DataChecksOperator(CheckOperator):
    """Tables whose rows, empty values, spread or columns are unlike before."""

    family = "data"


class LoadChecksOperator(CheckOperator):
    """Runs that were left half done, and guarded loads that rejected input, were refused or are out of date."""

    family = "loads"


CHECK_OPERATORS: tuple[type[CheckOperator], ...] = (
    ConfigurationChecksOperator,
    OrderChecksOperator,
    RunChecksOperator,
    DataChecksOperator,
    LoadChecksOperator,
)
