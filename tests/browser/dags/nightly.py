"""The one DAG that nia may read. A divisor of 0 fails its run."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

with DAG("nightly", tags=["finance"], params={"divisor": 1}):
    SQLExecuteQueryOperator(
        task_id="load",
        conn_id="wh",
        sql="DROP TABLE IF EXISTS nightly_out; CREATE TABLE nightly_out AS SELECT 1 / {{ params.divisor }} AS n",
    )
