"""DAGs that lack dependencies. The tests of the Sync Dependencies window change this file, and put it back."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG


def sql(task_id, text):
    return SQLExecuteQueryOperator(task_id=task_id, conn_id="wh", sql=text)


def rebuild(table, source):
    return sql(table, f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} AS SELECT n FROM {source}")


with DAG("unordered"):
    first = rebuild("u_first", "nightly_out")
    second = rebuild("u_second", "u_first")
    archive = sql("archive", "CREATE TABLE IF NOT EXISTS u_log (n int); INSERT INTO u_log SELECT n FROM u_second")
    rebuild("u_early", "u_late") >> rebuild("u_late", "nightly_out")

with DAG("unordered_and_locked", tags=["weave:locked"]):
    rebuild("l_first", "nightly_out")
    rebuild("l_second", "l_first")
