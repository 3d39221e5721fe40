"""What one run was given: its conf, and the version of its DAG."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from airflow.models.dag_version import DagVersion
from airflow.models.dagcode import DagCode
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.taskinstance import TaskInstance
from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from weave_airflow.airflow_io.definitions.stored import read_stored
from weave_airflow.airflow_io.metadata.definitions import definitions_by_id
from weave_airflow.model.snapshot import Dag
from weave_airflow.settings import settings


@dataclass(frozen=True, slots=True)
class RunFacts:
    run_id: str
    ended_at: datetime | None
    conf: Mapping[str, Any]
    version: int | None


@dataclass(frozen=True, slots=True)
class Version:
    number: int
    source: str | None
    dag: Dag | None


def read_run(session: Session, dag_id: str, run_id: str) -> RunFacts | None:
    return _facts(session, dag_id, DagRun.run_id == run_id)


def last_success(session: Session, dag_id: str, before: datetime) -> RunFacts | None:
    """A green run in which a task failed is none."""
    its = (TaskInstance.dag_id == DagRun.dag_id, TaskInstance.run_id == DagRun.run_id)
    failed = select(TaskInstance.id).where(*its, TaskInstance.state == "failed").exists()
    return _facts(session, dag_id, DagRun.state == "success", DagRun.end_date < before, ~failed)


def ran_since(session: Session, dag_ids: Collection[str], since: datetime) -> set[tuple[str, str]]:
    tasks = select(TaskInstance.dag_id, TaskInstance.task_id).distinct()
    rows = session.execute(tasks.where(TaskInstance.dag_id.in_(dag_ids), TaskInstance.end_date >= since))
    return {(dag_id, task_id) for dag_id, task_id in rows}


def read_version(session: Session, dag_id: str, number: int | None) -> Version | None:
    """With no number, the latest."""
    query = (
        select(DagVersion.version_number, DagCode.source_code, SerializedDagModel.id)
        .outerjoin(DagCode, DagCode.dag_version_id == DagVersion.id)
        .outerjoin(SerializedDagModel, SerializedDagModel.dag_version_id == DagVersion.id)
        .where(DagVersion.dag_id == dag_id, *([] if number is None else [DagVersion.version_number == number]))
    )
    if (row := session.execute(query.order_by(DagVersion.version_number.desc()).limit(1)).first()) is None:
        return None
    dag = None
    for _, stored in definitions_by_id(session, [row.id]):
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            dag = read_stored(dag_id, stored, settings().operators)
    return Version(row.version_number, row.source_code, dag)


def _facts(session: Session, dag_id: str, *which: ColumnElement[bool]) -> RunFacts | None:
    query = select(DagRun.run_id, DagRun.end_date, DagRun.conf).where(DagRun.dag_id == dag_id, *which)
    if (row := session.execute(query.order_by(DagRun.end_date.desc()).limit(1)).first()) is None:
        return None
    # A run whose bundle has no versions takes up each new version as it goes.
    newest = select(func.max(DagVersion.version_number)).join(
        TaskInstance, TaskInstance.dag_version_id == DagVersion.id
    )
    version = session.scalar(newest.where(TaskInstance.dag_id == dag_id, TaskInstance.run_id == row.run_id))
    return RunFacts(row.run_id, row.end_date, row.conf if isinstance(row.conf, dict) else {}, version)
