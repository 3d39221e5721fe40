"""Runs DAGs, each given as `id` or `id=conf`, as `airflow dags test` does, and writes what became of each task."""

import json
import sys
from pathlib import Path

from airflow.utils.cli import get_bagged_dag

out, *runs = sys.argv[1:]
results = []
for dag_id, _, conf in (run.partition("=") for run in runs):
    run = get_bagged_dag(None, dag_id).test(run_conf=json.loads(conf or "{}"))
    results.append([run.state, sorted((ti.task_id, ti.map_index, ti.state) for ti in run.get_task_instances())])
Path(out).write_text(json.dumps(results))
