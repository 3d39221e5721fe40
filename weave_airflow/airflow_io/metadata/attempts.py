"""When tasks started and ended, and whether their DAGs are due."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from sqlalchemy import ColumnElement, Subquery, and_, case, func, select, tuple_
from sqlalchemy.orm import Session

from weave_airflow.model.across.history import SPAN_RUNS, Attempt
from weave_airflow.model.snapshot import LONG_DAYS

_FAILED = ("failed", "upstream_failed")
_GOING_ON = ("running", "deferred", "up_for_retry", "up_for_reschedule")


def read_attempts(
    session: Session, tasks: Mapping[str, Collection[str]], now: datetime
) -> dict[str, dict[str, tuple[Attempt, ...]]]:
    """By DAG and task, oldest first, as things stood at `now`. Backfills are left out."""
    if not tasks:
        return {}
    ti, runs = TaskInstance, _last_runs(tasks, now, DagRun.run_type != "backfill", SPAN_RUNS)
    rows = session.execute(
        select(ti.dag_id, ti.task_id, ti.run_id, func.min(ti.start_date), func.max(ti.end_date))
        .add_columns(func.max(case((ti.state.in_(_GOING_ON), 2), (ti.state.in_(_FAILED), 1), else_=0)), runs.c.run_type)
        .join(runs, and_(ti.dag_id == runs.c.dag_id, ti.run_id == runs.c.run_id))
        .where(ti.dag_id.in_(tasks), ti.task_id.in_({task_id for its in tasks.values() for task_id in its}))
        .where(ti.state.in_(("success", *_FAILED, *_GOING_ON)), ti.start_date <= now)
        .group_by(ti.dag_id, ti.task_id, ti.run_id, runs.c.run_type)
        .order_by(func.min(ti.start_date))
    )
    found: dict[str, dict[str, list[Attempt]]] = defaultdict(lambda: defaultdict(list))
    for dag_id, task_id, run_id, started_at, ended_at, state, run_type in rows:
        if task_id in tasks[dag_id]:
            has_ended = state < 2 and ended_at is not None and ended_at <= now
            attempt = Attempt(
                run_id, started_at, ended_at if has_ended else None, has_ended and state == 1, run_type == "scheduled"
            )
            found[dag_id][task_id].append(attempt)
    return {dag_id: {task_id: tuple(its) for task_id, its in tasks.items()} for dag_id, tasks in found.items()}


def read_on_time(session: Session, dag_ids: Collection[str], now: datetime) -> dict[str, frozenset[str]]:
    """For each DAG whose schedule is not due again yet, the tasks that succeeded when it last was."""
    ti, runs = TaskInstance, _last_runs(dag_ids, now, DagRun.run_type == "scheduled", 1)
    rows = session.execute(
        select(ti.dag_id, ti.task_id)
        .join(runs, and_(ti.dag_id == runs.c.dag_id, ti.run_id == runs.c.run_id))
        .join(DagModel, DagModel.dag_id == ti.dag_id)
        .where(ti.dag_id.in_(dag_ids), ti.state == "success", ti.end_date <= now)
        .where(DagModel.next_dagrun_create_after > now)
        .distinct()
    )
    found = defaultdict(set)
    for dag_id, task_id in rows:
        found[dag_id].add(task_id)
    return {dag_id: frozenset(its) for dag_id, its in found.items()}


def last_successes(session: Session, tasks: Collection[tuple[str, str]]) -> dict[tuple[str, str], datetime]:
    ti = TaskInstance
    rows = session.execute(
        select(ti.dag_id, ti.task_id, func.max(ti.end_date))
        .where(ti.dag_id.in_({dag_id for dag_id, _ in tasks}), tuple_(ti.dag_id, ti.task_id).in_(tasks))
        .where(ti.state == "success")
        .group_by(ti.dag_id, ti.task_id)
    )
    return {(dag_id, task_id): ended_at for dag_id, task_id, ended_at in rows if ended_at}


def _last_runs(dag_ids: Collection[str], now: datetime, kind: ColumnElement[bool], most: int) -> Subquery:
    place = func.row_number().over(partition_by=DagRun.dag_id, order_by=(DagRun.start_date.desc(), DagRun.id.desc()))
    ranked = (
        select(DagRun.dag_id, DagRun.run_id, DagRun.run_type, place.label("place"))
        .where(DagRun.dag_id.in_(dag_ids), kind, DagRun.start_date.between(now - timedelta(days=LONG_DAYS), now))
        .subquery()
    )
    return select(ranked).where(ranked.c.place <= most).subquery()
