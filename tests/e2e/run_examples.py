"""Runs DAGs as `airflow dags test` does, in one process, and writes what became of each task."""

import json
import sys
from pathlib import Path

from airflow.utils.cli import get_bagged_dag

out, *dag_ids = sys.argv[1:]
results = {}
for dag_id in dag_ids:
    run = get_bagged_dag(None, dag_id).test()
    results[dag_id] = [run.state, sorted((ti.task_id, ti.map_index, ti.state) for ti in run.get_task_instances())]
Path(out).write_text(json.dumps(results))
