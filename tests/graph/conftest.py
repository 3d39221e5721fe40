import pytest
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

from weave_airflow.policy import apply as apply_policy

ORDERS = "CREATE TABLE orders (id int, customer int, amount int, status text, note text)"
DAILY = "TRUNCATE daily; INSERT INTO daily SELECT customer, sum(amount) FROM orders WHERE status = 'ok' GROUP BY 1"


def sql_dag(dag_id, conn_id="wh", **statements):
    """A task with no SQL is a Bash one."""
    with DAG(dag_id) as dag:
        for task_id, text in statements.items():
            if text is None:
                BashOperator(task_id=task_id, bash_command="true")
            else:
                SQLExecuteQueryOperator(task_id=task_id, conn_id=conn_id, sql=text)
    apply_policy(dag)
    return dag


@pytest.fixture
def shop(pg, deployment):
    pg.run(
        ORDERS,
        "CREATE TABLE daily (customer int, total int)",
        "CREATE TABLE best (who int, paid int)",
        "CREATE VIEW big AS SELECT id, amount AS size, note FROM orders",
        "CREATE TABLE idle (n int)",
    )
    deployment.add(sql_dag("sales", roll_up=DAILY))
    deployment.add(
        sql_dag("report", top="INSERT INTO best SELECT customer, total FROM daily", sizes="SELECT size FROM big")
    )
    return pg
