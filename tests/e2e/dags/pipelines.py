"""DAGs for the end-to-end tests. None of them mentions Weave."""

import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, task

HOME = Path(os.environ["AIRFLOW_HOME"])


@task
def work(dag_run=None, ti=None):
    time.sleep(dag_run.conf.get("sleep", 0))
    if ti.try_number <= dag_run.conf.get("fail", 0):
        raise ValueError("planted")


def own_callback(context):
    (HOME / f"called_{context['dag'].dag_id}").touch()


for dag_id in ("nightly", "stoppable", "macro", "payroll", "lost"):
    with DAG(dag_id, on_failure_callback=own_callback):
        work()

with DAG("retried"):
    work.override(retries=1, retry_delay=timedelta(seconds=1))()

with DAG("tidy"):
    work() >> work.override(task_id="clean_up", trigger_rule="all_done", retries=1, retry_delay=timedelta(seconds=1))()

with DAG("with_teardown"):
    work() >> work.override(task_id="more")() >> task(lambda: time.sleep(12), task_id="take_down")().as_teardown()

with DAG("timing_out", dagrun_timeout=timedelta(seconds=4)):
    work()

with DAG(
    "parent",
    schedule="@once",
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    default_args={"owner": "bob"},
    is_paused_upon_creation=True,
):
    TriggerDagRunOperator(task_id="start_child", trigger_dag_id="child", conf={"fail": 1})

with DAG("child", default_args={"owner": "ann"}):
    work()
