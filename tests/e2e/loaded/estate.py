"""DAGs of loads. A run's conf says which tasks misbehave."""

import os
import time
from pathlib import Path

import pandas as pd
from airflow.sdk import DAG, task

from weave_airflow.operators import FolderLoadOperator, KeyedLoadOperator, apply_run_policy

HOME = Path(os.environ["AIRFLOW_HOME"])


def rows(dag_run, task):
    fault = dag_run.conf.get(task.task_id)
    if fault == "fail":
        wait_for(HOME / f"{dag_run.run_id}.begun", dag_run.conf.get("slow") == "wait")
        raise RuntimeError("planted")
    if fault == "wait":
        (HOME / f"{dag_run.run_id}.begun").touch()
        wait_for(HOME / f"{dag_run.run_id}.go", True)
    ids = {"reject": [1, 2, 3, 4, None], "shrink": [1]}.get(fault, [1, 2, 3, 4])
    return pd.DataFrame({"nope" if fault == "invalid" else "id": ids, "run": dag_run.run_id})


def wait_for(path, wanted):
    while wanted and not path.exists():
        time.sleep(0.1)


def load(name, **more):
    arguments = {"source": rows, "primary_key": ["id"], "stability_min_rows": 1, "max_update_percent": None} | more
    return KeyedLoadOperator(task_id=name, conn_id="wh", target_table=name, **arguments)


with DAG("estate") as dag:
    load("raw") >> load("mart")
    load("slow") >> load("later", fault_tolerant=False)
    apply_run_policy(dag)

with DAG("unguarded"):

    @task
    def step(ti):
        assert ti.task_id != "second"

    step.override(task_id="first")() >> step.override(task_id="second")() >> step.override(task_id="third")()

with DAG("since"):
    load("copied", source="SELECT id, run FROM events WHERE at >= '{{ bookmark }}'", incremental=True)
    FolderLoadOperator(task_id="files", source=HOME / "staged", target=HOME / "landed", file_key="*.csv")
