"""A worker's airflow_local_settings.py. Each of Weave's tasks says where it runs, and can be held there."""

import os
import time
from pathlib import Path


def _arrive(context):
    ti = context["ti"]
    gates, name = Path(os.environ["GATES"]), f"{ti.task_id}.{ti.map_index}"
    (gates / f"{name}.at").write_text(f"{os.environ['WORKER']} {os.getpid()}")
    while (gates / f"{name}.closed").exists():
        time.sleep(0.2)


def task_policy(task):
    if task.dag_id == "weave" and hasattr(task, "partial_kwargs"):
        task.partial_kwargs["pre_execute"] = _arrive
