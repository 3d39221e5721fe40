"""DAG definitions, from the JSON that Airflow stores. Nothing is deserialized, so no user code runs."""

from __future__ import annotations

import json
import zlib
from collections.abc import Collection, Iterator
from typing import Any

from airflow.models.dag_version import DagVersion
from airflow.models.serialized_dag import SerializedDagModel
from sqlalchemy import Text, and_, cast, func, select
from sqlalchemy.orm import Session

from weave_airflow.model.snapshot import Dag, Task


def read_definitions(session: Session, dag_ids: Collection[str]) -> list[Dag]:
    dags = {}
    for dag_id, stored in stored_definitions(session, dag_ids):
        try:
            dags[dag_id] = Dag(dag_id, tuple(Task(task["__var"]["task_id"]) for task in stored["tasks"]))
        except (KeyError, TypeError):
            continue
    return [dags.get(dag_id) or Dag(dag_id, unreadable=True) for dag_id in sorted(dag_ids)]


def stored_definitions(session: Session, dag_ids: Collection[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The latest version of each DAG, leaving out those that are not JSON of the known shape."""
    latest = (
        select(DagVersion.dag_id, func.max(DagVersion.version_number).label("number"))
        .where(DagVersion.dag_id.in_(dag_ids))
        .group_by(DagVersion.dag_id)
        .subquery()
    )
    query = (
        # As text, so that one damaged row cannot fail the query.
        select(DagVersion.dag_id, cast(SerializedDagModel._data, Text), SerializedDagModel._data_compressed)
        .join(latest, and_(latest.c.dag_id == DagVersion.dag_id, latest.c.number == DagVersion.version_number))
        .join(SerializedDagModel, SerializedDagModel.dag_version_id == DagVersion.id)
    )
    for dag_id, text, compressed in session.execute(query):
        try:
            stored = dict(json.loads(zlib.decompress(compressed) if compressed else text)["dag"])
        except (KeyError, TypeError, ValueError, zlib.error):
            continue
        yield dag_id, stored
