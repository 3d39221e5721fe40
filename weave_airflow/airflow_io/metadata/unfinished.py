"""The tasks that are running or queued now."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta

from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from sqlalchemy import and_, func, select, tuple_
from sqlalchemy.orm import Session

from weave_airflow.model.snapshot import RECENT_DAYS, RECENT_RUNS, Unfinished

_STARTED = ("running", "deferred", "up_for_reschedule")


def read_unfinished(session: Session, dag_ids: Collection[str], now: datetime) -> dict[str, tuple[Unfinished, ...]]:
    ti = TaskInstance
    rows = session.execute(
        select(ti.dag_id, ti.run_id, ti.task_id, ti.state, func.min(ti.start_date), func.min(ti.queued_dttm))
        .join(DagRun, and_(DagRun.dag_id == ti.dag_id, DagRun.run_id == ti.run_id))
        .where(ti.dag_id.in_(dag_ids), ti.state.in_((*_STARTED, "queued")), DagRun._state == "running")
        .group_by(ti.dag_id, ti.run_id, ti.task_id, ti.state)
    ).all()
    waits = _waits(session, {(row.dag_id, row.task_id) for row in rows if row.state == "queued"}, now)
    found: dict[str, list[Unfinished]] = defaultdict(list)
    for dag_id, run_id, task_id, state, started_at, queued_at in rows:
        if (since := queued_at if state == "queued" else started_at) and since <= now:
            its = tuple(waits[dag_id, task_id]) if state == "queued" else ()
            found[dag_id].append(Unfinished(run_id, task_id, state == "queued", since, its))
    return {dag_id: tuple(sorted(its, key=lambda each: each.since)) for dag_id, its in found.items()}


def _waits(session: Session, tasks: Collection[tuple[str, str]], now: datetime) -> dict[tuple[str, str], list[float]]:
    waits: dict[tuple[str, str], list[float]] = defaultdict(list)
    if tasks:
        ti = TaskInstance
        place = func.row_number().over(partition_by=(ti.dag_id, ti.task_id), order_by=ti.start_date.desc())
        ranked = (
            select(ti.dag_id, ti.task_id, ti.queued_dttm, ti.start_date, place.label("place"))
            .where(tuple_(ti.dag_id, ti.task_id).in_(tasks), ti.state == "success")
            .where(ti.start_date.between(now - timedelta(days=RECENT_DAYS), now), ti.queued_dttm.is_not(None))
            .subquery()
        )
        for row in session.execute(select(ranked).where(ranked.c.place <= RECENT_RUNS)):
            # One that was deferred was queued again after it started.
            waits[row.dag_id, row.task_id].append(max((row.start_date - row.queued_dttm).total_seconds(), 0.0))
    return waits
