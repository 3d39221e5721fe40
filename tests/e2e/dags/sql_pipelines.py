"""SQL that has never run, with faults for the scan to find."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG


def sql(task_id, text):
    return SQLExecuteQueryOperator(task_id=task_id, conn_id="wh", sql=text)


with DAG("sql_source"):
    sql("make", "CREATE TABLE IF NOT EXISTS raw AS SELECT id, amt FROM feed")

with DAG("sql_reader"):
    sql("load", "DROP TABLE IF EXISTS staged; CREATE TABLE staged AS SELECT id, amt FROM raw")
    sql("report", "DROP TABLE IF EXISTS report; CREATE TABLE report AS SELECT sum(amt) FROM staged")
    sql("long", f"-- {'x' * 5000}\nSELECT nope FROM feed")
    sql("secret", "SELECT '{{ var.value.api_password }}' FROM nope")
    ExternalTaskSensor(task_id="wait", external_dag_id="sql_source", external_task_id="nope")
