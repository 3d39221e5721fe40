"""How each task instance of a run ended, by Airflow's state and by the note that it left in XCom."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from pydantic import TypeAdapter
from sqlalchemy import Select, Subquery, and_, select
from sqlalchemy.orm import Session, aliased

from weave_airflow.airflow_io.metadata.xcom import value_of
from weave_airflow.model.keys import OUTCOME_XCOM_KEY
from weave_airflow.model.load import Instance, Note, TaskOutcome, outcome_of

_NOTE = TypeAdapter(Note)


@dataclass(slots=True)
class Instances:
    by_task: dict[str, tuple[Instance, ...]] = field(default_factory=dict)
    # The run policy's own task, which is not among them.
    closer: str | None = None


def read_instances(session: Session, runs: Subquery, troubled: Collection[int]) -> dict[int, Instances]:
    """Reads those of the troubled runs and of those with a note, by the run's number."""
    written = select(XComModel.dag_run_id, XComModel.task_id, XComModel.map_index, XComModel.value).where(
        XComModel.key == OUTCOME_XCOM_KEY, XComModel.dag_run_id.in_(select(runs.c.id))
    )
    notes = {
        (row.dag_run_id, row.task_id, row.map_index): value_of(row, _NOTE.validate_python)
        for row in session.execute(written)
    }
    found = {run: Instances() for run in (*troubled, *(run for run, _, _ in notes))}
    if not found:
        return {}
    columns = (TaskInstance.task_id, TaskInstance.map_index, TaskInstance.state, TaskInstance.start_date)
    query = (
        select(runs.c.id, *columns, TaskInstance.end_date)
        .join(runs, and_(TaskInstance.dag_id == runs.c.dag_id, TaskInstance.run_id == runs.c.run_id))
        .where(runs.c.id.in_(found))
        .order_by(TaskInstance.map_index)
    )
    for row in session.execute(query):
        its, note = found[row.id], notes.get((row.id, row.task_id, row.map_index))
        if note and note.closes_run:
            its.closer = row.task_id
            continue
        instance, others = _instance(row, note), its.by_task.get(row.task_id, ())
        # A thousand mapped instances that ended alike say no more than one.
        if instance.load or all(other.load or other.outcome is not instance.outcome for other in others):
            its.by_task[row.task_id] = (*others, instance)
    return found


def _instance(row: Any, note: Note | None) -> Instance:
    if row.state == "skipped" and row.end_date is None:  # the run timed out
        return Instance(TaskOutcome.FAILED if row.start_date else TaskOutcome.NEVER_SCHEDULED)
    return Instance(outcome_of(row.state, note.outcome if note else None), row.end_date, note.load if note else None)


def _in_states(*states: str) -> Select[*tuple[Any, ...]]:
    named = (TaskInstance.dag_id, TaskInstance.run_id, TaskInstance.task_id, TaskInstance.map_index.label("map_index"))
    return select(TaskInstance.id, *named).where(TaskInstance.state.in_(states))


def ended() -> Subquery:
    return _in_states("success", "failed").subquery()


def latest_successes() -> Subquery:
    """Selects the instances that succeeded in each task's latest run in which any did."""
    later = aliased(TaskInstance)
    superseded = select(later.id).where(
        later.dag_id == TaskInstance.dag_id,
        later.task_id == TaskInstance.task_id,
        later.run_id != TaskInstance.run_id,
        later.state == "success",
        later.start_date > TaskInstance.end_date,
    )
    return _in_states("success").where(~superseded.exists()).subquery()
