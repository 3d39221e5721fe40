"""dbt in each way that Airflow runs it, and an operator that tells OpenLineage what it wrote."""

import os
from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, BaseOperator, Connection, task
from cosmos import DbtBuildLocalOperator, DbtTestLocalOperator, ProfileConfig
from cosmos.constants import InvocationMode
from cosmos.profiles import PostgresUserPasswordProfileMapping

HOME = Path(os.environ["AIRFLOW_HOME"])
SHOP = HOME / "shop"

with DAG("by_bash"):
    # The second command overwrites the results of the first.
    build = BashOperator(
        task_id="build", bash_command=f"cd {SHOP} && dbt seed && dbt build -x --exclude tag:strict raw_orders"
    )
    # Nothing is written, and the results that lie there are those of the task before.
    stale = BashOperator(task_id="stale", bash_command="dbt --no-write-json test -s not_null_orders_id", cwd=str(SHOP))
    test = BashOperator(task_id="test", bash_command=f"dbt test --project-dir {SHOP} --profiles-dir={SHOP}")
    broken = BashOperator(
        task_id="broken",
        bash_command=f"cd {SHOP}; dbt run --target-path elsewhere --vars '{{column: nope}}'",
        trigger_rule="all_done",
    )
    build >> stale >> test >> broken

with DAG("by_python"):

    @task
    def invoke():
        from dbt.cli.main import dbtRunner

        dbtRunner().invoke(["build", "--target", "pg", "--project-dir", str(SHOP), "--profiles-dir", str(SHOP)])

    invoke()

with DAG("by_cosmos"):
    mapping = PostgresUserPasswordProfileMapping("wh", profile_args={"schema": "by_cosmos"})
    common = {
        "project_dir": str(SHOP),
        "profile_config": ProfileConfig("shop", "dev", profile_mapping=mapping),
        "install_deps": False,
        "emit_datasets": False,
    }
    DbtBuildLocalOperator(task_id="build", exclude="tag:strict", **common) >> DbtTestLocalOperator(
        task_id="test", invocation_mode=InvocationMode.SUBPROCESS, **common
    )


class Transfer(BaseOperator):
    """Stands for one whose service does the copying."""

    def execute(self, context):
        Connection.get("wh")

    def get_openlineage_facets_on_complete(self, task_instance):
        from airflow.providers.openlineage.extractors import OperatorLineage
        from openlineage.client.event_v2 import Dataset

        server = f"postgres://127.0.0.1:{os.environ['WH_PORT']}"
        outputs = [Dataset(server, f"{os.environ['WH_NAME']}.public.feed"), Dataset("bigquery", "acme.sales.feed")]
        return OperatorLineage([Dataset("s3://landing", "feed/2026-01-05.csv")], outputs)


with DAG("by_transfer"):
    Transfer(task_id="copy")
