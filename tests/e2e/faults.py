"""Copied in as airflow_local_settings.py: a deployment's own policy, which breaks Weave's tasks on request."""

import os
import socket

_silent_servers = []


def _misbehave(context):
    conf, ti = context["dag_run"].conf, context["ti"]
    if conf.get("crash") == [ti.task_id, ti.map_index]:
        raise RuntimeError("planted")
    if conf.get("hang") == [ti.task_id, ti.map_index]:
        context["task"].execution_timeout /= 60
        _silent_servers.append(socket.create_server(("127.0.0.1", 0)))
        os.environ["AIRFLOW__WEAVE__API_URL"] = f"http://127.0.0.1:{_silent_servers[0].getsockname()[1]}"


def task_policy(task):
    if task.dag_id == "weave" and task.task_id.startswith(("check_", "find_")):
        task.partial_kwargs["pre_execute"] = _misbehave
