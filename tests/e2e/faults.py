"""Copied in as airflow_local_settings.py: a deployment's own policy, which breaks Weave's tasks on request."""

import time


def _misbehave(context):
    conf, ti = context["dag_run"].conf, context["ti"]
    if conf.get("crash") == [ti.task_id, ti.map_index]:
        raise RuntimeError("planted")
    if conf.get("hang") == [ti.task_id, ti.map_index]:
        type(context["task"]).execute = lambda self, context: time.sleep(600)


def task_policy(task):
    if task.dag_id == "weave" and task.task_id.startswith("check_"):
        task.partial_kwargs["pre_execute"] = _misbehave
