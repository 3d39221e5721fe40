"""Which DAGs the deployment has, and a snapshot of some of them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from weave_airflow.collect.definitions import read_definitions
from weave_airflow.collect.runs import read_runs
from weave_airflow.model.snapshot import RECENT_DAYS, Dag


def list_dag_ids(session: Session, now: datetime) -> list[str]:
    """A DAG whose file is broken, or went while the DAG was in use, still counts."""
    since = now - timedelta(days=RECENT_DAYS)
    ran = select(DagRun.id).where(DagRun.dag_id == DagModel.dag_id, DagRun.end_date >= since).exists()
    counts = or_(~DagModel.is_stale, DagModel.has_import_errors.is_(True), ran)
    return sorted(session.scalars(select(DagModel.dag_id).where(counts)))


def snapshot(session: Session, dag_ids: Collection[str], now: datetime) -> tuple[Dag, ...]:
    """The number of queries does not depend on the number of DAGs."""
    runs = read_runs(session, dag_ids, now)
    return tuple(replace(dag, runs=runs.get(dag.dag_id, ())) for dag in read_definitions(session, dag_ids))
