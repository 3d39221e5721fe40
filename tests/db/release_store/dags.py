"""The DAGs whose findings and measurements are in store.json."""

from datetime import datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.sqlite.hooks.sqlite import SqliteHook
from airflow.sdk import DAG, task


def refill(table, rows):
    source = f"SELECT id, amt * {{{{ params.factor }}}} FROM feed WHERE id <= {rows}"
    sql = [f"DELETE FROM {table}", f"INSERT INTO {table} {source}"]
    return SQLExecuteQueryOperator(task_id=table, conn_id="wh", sql=sql)


with DAG("payroll", params={"factor": 1, "rows": 120}):

    @task
    def note():
        SqliteHook("wh").run("INSERT INTO notes VALUES ('paid')")

    refill("salaries", 20) >> refill("sales", "{{ params.rows }}") >> note()

with DAG("flaky"):

    @task
    def load(dag_run=None):
        assert not dag_run.conf.get("fail")

    load()

with DAG("broken", schedule="@yearly", start_date=datetime(2099, 1, 1)):  # noqa: DTZ001
    SQLExecuteQueryOperator(task_id="load", conn_id="wh", sql="INSERT INTO salaries SELECT id, nope FROM feed")
