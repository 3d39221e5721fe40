"""The note that a load, or a task under the run policy, leaves in XCom. The policy and the loads rules read it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from weave_airflow.model.keys import OUTCOME_XCOM_KEY
from weave_airflow.model.load import Note, TaskOutcome

if TYPE_CHECKING:
    from airflow.sdk import Context


def leave(context: Context, note: Note) -> dict[str, Any]:
    plain: dict[str, Any] = TypeAdapter(Note).dump_python(note, mode="json")
    context["ti"].xcom_push(OUTCOME_XCOM_KEY, plain)
    return plain


def noted(context: Context, task_id: str, map_index: int) -> TaskOutcome | None:
    plain = context["ti"].xcom_pull(task_id, key=OUTCOME_XCOM_KEY, map_indexes=map_index)
    return TaskOutcome(plain["outcome"]) if plain else None
