"""Faults for the page to show, with HTML wherever a user's text can reach it."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG


def sql(task_id, text):
    return SQLExecuteQueryOperator(task_id=task_id, conn_id="wh", sql=text)


def rebuild(table, query):
    return f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} AS {query}"


with DAG("shop_sales", description='<img src=x onerror="window.ran=1"> & <b>sales</b>', tags=["shop"]):
    sql("load", rebuild("shop_sales", "SELECT * FROM shop_feed"))

with DAG("sales_copy", tags=["copies"], default_args={"owner": "Bob"}):
    sql("copy", rebuild("sales_copy", "SELECT id FROM shop_sales"))

with DAG("shop_report", tags=["shop"]):
    sql("stage", rebuild("shop_staged", "SELECT n FROM nightly_out"))
    sql("report", rebuild("shop_totals", "SELECT sum(n) AS n FROM shop_staged"))
    for name in ("east", "west"):
        sql(name, f'SELECT id AS {name}, "<img src=x onerror=window.ran=2>" FROM shop_feed')

with DAG("shop_never_run"):
    for number in range(8):
        sql(f"copy_{number}", rebuild(f"shop_copy_{number}", "SELECT id FROM shop_feed"))

with DAG("waiting"):
    sql("read", "SELECT id FROM shop_late")

with DAG("scripts"):
    for name in ("fetch", "store"):
        BashOperator(task_id=name, bash_command="true")
