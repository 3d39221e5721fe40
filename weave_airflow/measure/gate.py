"""In a DAG with the tag, stops the tasks after one that delivered a bad batch."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import Variable

from weave_airflow.model.finding import stable_id
from weave_airflow.model.keys import GATE_XCOM_KEY

if TYPE_CHECKING:
    from airflow.sdk import Context

_MOST_SHOWN = 5
# A task with any other is there to run after a failure.
_STOPPED_RULES = ("all_success", "none_failed", "none_failed_min_one_success", "one_success")


def close(context: Context, problems: Sequence[str]) -> None:
    """The Variable's name is new for each try, so accepting one batch does not let the next through."""
    ti = context["ti"]
    variable = f"weave_accept_{stable_id(ti.dag_id, ti.run_id, ti.task_id, str(ti.try_number))[:10]}"
    ti.xcom_push(GATE_XCOM_KEY, json.dumps({"variable": variable, "problems": list(problems[:_MOST_SHOWN])}))


def why_closed(context: Context) -> str | None:
    task, ti = context["task"], context["ti"]
    if getattr(task.trigger_rule, "value", task.trigger_rule) not in _STOPPED_RULES or task.is_teardown:
        return None
    for task_id in sorted(set(_writers(task))):
        text = ti.xcom_pull(task_id, key=GATE_XCOM_KEY, map_indexes=-1)
        if text and Variable.get((said := json.loads(text))["variable"], None) is None:
            return (
                f'Weave stopped this task, since its DAG has the tag weave:gate and "{task_id}" delivered bad data. '
                f'{" ".join(said["problems"])} Mend the data, and clear "{task_id}" with its downstream tasks. Or, to '
                f"accept it and go on, run `airflow variables set {said['variable']} yes` and clear this task."
            )
    return None


def _writers(task: Any) -> Iterator[str]:
    """Looks through the tasks that do not keep the gate: empty ones, and those that run whatever happens."""
    seen, waiting = set(), list(task.upstream_list)
    while waiting:
        if (above := waiting.pop()).task_id not in seen:
            seen.add(above.task_id)
            yield above.task_id
            is_keeper = "pre_execute" in vars(above) or "unmap" in vars(above)
            if not is_keeper or getattr(above.trigger_rule, "value", above.trigger_rule) not in _STOPPED_RULES:
                waiting += above.upstream_list
