"""A day's rows are added to a table with a past. The run's conf says which day, and what is wrong with it."""

import os

import pandas as pd
import sqlalchemy
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, task

DAY = "SELECT * FROM source WHERE day = '{{ params.day }}'"

with DAG("gated", tags=["weave:gate"], params={"day": "", "times": 1}):
    load = SQLExecuteQueryOperator(
        task_id="load",
        conn_id="wh",
        sql=[
            "DELETE FROM sales WHERE day = '{{ params.day }}'",
            f"INSERT INTO sales SELECT s.* FROM ({DAY}) s, generate_series(1, {{{{ params.times }}}})",
        ],
    )
    report = SQLExecuteQueryOperator(task_id="report", conn_id="wh", sql="SELECT count(*) FROM sales")
    tidy = SQLExecuteQueryOperator(task_id="tidy", conn_id="wh", sql="SELECT 1", trigger_rule="all_done")
    load >> EmptyOperator(task_id="loaded") >> report
    load >> tidy

with DAG("ungated", params={"day": "", "times": 1, "header": "amount"}):

    @task
    def append(params=None):
        engine = sqlalchemy.create_engine(os.environ["WH_URL"])
        rows = pd.read_sql(f"SELECT * FROM source WHERE day = '{params['day']}'", engine)
        pd.concat([rows] * params["times"]).to_sql("facts", engine, if_exists="append", index=False)
        rows.rename(columns={"amount": params["header"]}).to_sql("staged", engine, if_exists="replace", index=False)

    append() >> task(lambda: None, task_id="after")()
