"""Each DAG's events, beside the runs that they started."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from airflow.jobs.job import Job, most_recent_job
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from sqlalchemy import String, and_, case, cast, func, or_, select
from sqlalchemy.orm import Session

from weave_airflow.airflow_io.metadata.definitions import stored_definitions
from weave_airflow.events import stored_events
from weave_airflow.model.schedule import EVENT_CONF_KEY, Event, Schedules, Span
from weave_airflow.model.snapshot import RECENT_RUNS
from weave_airflow.schedules.changes import read_pauses, track_changes
from weave_airflow.schedules.fires import Started, declared_event, timetable_event

_MOST_SCHEDULERS = 50


def read_schedules(session: Session, dag_ids: Collection[str], now: datetime) -> dict[str, Schedules]:
    rows = session.execute(select(DagModel.dag_id, DagModel.is_paused).where(DagModel.dag_id.in_(dag_ids)))
    paused = {dag_id: bool(is_paused) for dag_id, is_paused in rows}
    pauses = read_pauses(session, paused)
    seen, runs, up = track_changes(session, paused, pauses), _started(session, paused, now), _scheduler_up(session)
    found = {}
    for dag_id, stored in stored_definitions(session, paused):
        if dag_id not in seen or "timetable" not in stored:
            found[dag_id] = Schedules(
                (Event("unknown", now, incomplete_reason="its stored schedule could not be read"),)
            )
            continue

        def saved_at(name: str, dag_id: str = dag_id) -> datetime:
            changed = seen[dag_id].events.get(name, ("", now))[1]
            return max(changed, seen[dag_id].unpaused_at or changed)

        own = timetable_event(stored, saved_at(""), runs[dag_id], now)
        declared = [declared_event(event, saved_at(event.name), runs[dag_id], now) for event in stored_events(stored)]
        events = (*([replace(own, enabled=not paused[dag_id])] if own else []), *declared)
        by_airflow = pauses[dag_id].by_airflow_at if paused[dag_id] and dag_id in pauses else None
        found[dag_id] = Schedules(events, paused[dag_id], by_airflow, up if any(e.pending for e in events) else ())
    return found


def _started(session: Session, dag_ids: Collection[str], now: datetime) -> dict[str, list[Started]]:
    """The latest runs of each event, and of no event, oldest first."""
    event = cast(DagRun.conf[EVENT_CONF_KEY].as_string(), String)
    source = case((DagRun.run_type == "scheduled", "scheduled"), else_="other")
    columns = (
        *(DagRun.dag_id, DagRun.run_id, DagRun.run_type, DagRun.run_after, DagRun.logical_date, event.label("event")),
        *(DagRun.queued_at, DagRun.start_date, DagRun.end_date, DagRun._state.label("state")),
        *(DagRun.data_interval_start, DagRun.data_interval_end, DagRun.partition_date, DagRun.partition_key),
    )
    place = func.row_number().over(partition_by=(DagRun.dag_id, source, event), order_by=DagRun.run_after.desc())
    ranked = (
        select(*columns, place.label("place")).where(DagRun.dag_id.in_(dag_ids), DagRun.run_after <= now).subquery()
    )
    wanted = or_(ranked.c.place <= RECENT_RUNS, and_(ranked.c.end_date.is_(None), ranked.c.state == "running"))
    runs: dict[str, list[Started]] = defaultdict(list)
    for row in session.connection().execute(select(ranked).where(wanted).order_by(ranked.c.run_after)).all():
        start = row.start_date or row.queued_at or row.run_after
        end = None if row.state in ("queued", "running") else max(row.end_date or start, start)
        runs[row.dag_id].append(
            Started(
                row.run_id,
                row.run_after,
                Span(start, end if end and end <= now else None),
                row.run_type == "scheduled",
                row.event,
                row.run_type == "backfill",
                row.logical_date,
                (row.data_interval_start, row.data_interval_end) if row.data_interval_end else None,
                (row.partition_date, row.partition_key),
            )
        )
    return runs


def _scheduler_up(session: Session) -> tuple[Span, ...]:
    current = most_recent_job("SchedulerJob", session=session)
    alive = current.id if current and current.latest_heartbeat and current.is_alive() else None
    query = select(Job.id, Job.start_date, Job.latest_heartbeat).where(Job.job_type == "SchedulerJob")
    rows = session.execute(query.order_by(Job.latest_heartbeat.desc()).limit(_MOST_SCHEDULERS))
    return tuple(Span(start, None if id_ == alive else beat) for id_, start, beat in rows if start and beat)
