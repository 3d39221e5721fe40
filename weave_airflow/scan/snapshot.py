"""Which DAGs the deployment has, and a snapshot of some of them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.errors import ParseImportError
from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from weave_airflow.airflow_io.metadata.definitions import id_of_file, read_definitions
from weave_airflow.airflow_io.metadata.runs import read_runs
from weave_airflow.measure.history import read_observed, take_in
from weave_airflow.model.snapshot import RECENT_DAYS, RECENT_RUNS, Dag, Run, Task
from weave_airflow.schedules.events import read_schedules
from weave_airflow.sql.names import table_of_asset


def list_dag_ids(session: Session, now: datetime) -> list[str]:
    """A DAG whose file is broken, or went while the DAG was in use, still counts. So does a broken file with no DAG."""
    since = now - timedelta(days=RECENT_DAYS)
    ran = select(DagRun.id).where(DagRun.dag_id == DagModel.dag_id, DagRun.end_date >= since).exists()
    counts = or_(~DagModel.is_stale, ran).label("counts")
    errors = session.execute(select(ParseImportError.bundle_name, ParseImportError.filename))
    broken = {id_of_file(bundle, file) for bundle, file in errors}
    dag_ids, accounted_for = [], set()
    for row in session.execute(select(DagModel.dag_id, DagModel.bundle_name, DagModel.relative_fileloc, counts)):
        file_id = id_of_file(row.bundle_name, row.relative_fileloc)
        if row.counts or file_id in broken:
            dag_ids.append(row.dag_id)
            accounted_for.add(file_id)
    return sorted([*dag_ids, *(broken - accounted_for)])


def snapshot(
    session: Session, dag_ids: Collection[str], now: datetime, *, runs: bool = True, schedules: bool = False
) -> tuple[Dag, ...]:
    """It first stores, and commits, the measurements that wait in XCom. No query is made for each DAG."""
    take_in(session, dag_ids)
    history = read_runs(session, dag_ids, now) if runs else {}
    observed = read_observed(session, dag_ids)
    events = read_schedules(session, dag_ids, now) if schedules else {}
    dags = []
    for dag in read_definitions(session, dag_ids):
        its = history.get(dag.dag_id, ())
        tasks = (
            replace(task, observed=observed.get((dag.dag_id, task.task_id)), writes_data=_writes_data(task, its))
            for task in dag.tasks
        )
        dags.append(replace(dag, tasks=tuple(tasks), runs=its, schedules=events.get(dag.dag_id, dag.schedules)))
    return tuple(dags)


def _writes_data(task: Task, runs: Sequence[Run]) -> bool:
    measured = [run.measurements[task.task_id] for run in runs[:RECENT_RUNS] if task.task_id in run.measurements]
    if any(each.tables for each in measured) or any(table_of_asset(uri) for uri in task.definition.outlets):
        return True
    # Its words suggest a write, unless a run has parsed them and found none.
    return task.definition.may_write and not (measured and measured[0].incomplete_reason is None)
