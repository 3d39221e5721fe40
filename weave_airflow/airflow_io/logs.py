"""The end of a failed task's log, from wherever Airflow keeps it."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import Any

from airflow.models.taskinstance import TaskInstance
from airflow.utils.log.log_reader import TaskLogReader
from sqlalchemy import select
from sqlalchemy.orm import joinedload

from weave_airflow.airflow_io.sdk import redact
from weave_airflow.airflow_io.storage import create_session

MOST_LINES = 12
_MOST_CHARACTERS = 500


@dataclass(frozen=True, slots=True)
class LogEnd:
    exception: str | None
    # Up to the exception, where there is one.
    lines: tuple[str, ...]


def read_log_end(dag_id: str, run_id: str, task_id: str) -> LogEnd | None:
    """Of its last try; for a mapped task, of the first instance that failed. The worker has masked its secrets."""
    its = (TaskInstance.dag_id == dag_id, TaskInstance.run_id == run_id, TaskInstance.task_id == task_id)
    query = select(TaskInstance).where(*its, TaskInstance.state == "failed").order_by(TaskInstance.map_index).limit(1)
    with create_session(scoped=False) as session:
        instance = session.scalar(query.options(joinedload(TaskInstance.dag_run), joinedload(TaskInstance.dag_model)))
        session.expunge_all()
    if instance is None:
        return None
    messages, _ = TaskLogReader().read_log_chunks(instance, instance.try_number, {"end_of_log": False})
    lines, end = deque[str](maxlen=MOST_LINES), None
    for message in messages:
        said: dict[str, Any] = message.model_dump()
        if said.get("timestamp") and not said["event"].startswith("::"):
            lines.extend(map(_shown, said["event"].splitlines()[-MOST_LINES:]))
        # A callback or a listener may fail after the task has.
        if (errors := said.get("error_detail")) and (end is None or said["event"].startswith("Task failed")):
            end = LogEnd(_shown(f"{errors[0].get('exc_type')}: {errors[0].get('exc_value')}"), tuple(lines))
    return end or (LogEnd(None, tuple(lines)) if lines else None)


def _shown(line: str) -> str:
    masked = str(redact(line)).strip()
    return masked if len(masked) <= _MOST_CHARACTERS else f"{masked[:_MOST_CHARACTERS]}…"
