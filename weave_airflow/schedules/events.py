"""Each DAG's events, beside the runs that they started."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy.orm import Session

from weave_airflow.airflow_io.definitions.embedding import stored_events
from weave_airflow.airflow_io.metadata.schedules import are_paused, read_pauses, scheduler_uptime, started_runs
from weave_airflow.model.schedule import Event, Schedules
from weave_airflow.schedules import store
from weave_airflow.schedules.fires import declared_event, timetable_event


def read_schedules(
    session: Session, definitions: Mapping[str, Mapping[str, Any]], now: datetime
) -> dict[str, Schedules]:
    """It goes by what `track_changes` has remembered."""
    paused = are_paused(session, definitions)
    pauses = read_pauses(session, [dag_id for dag_id in paused if paused[dag_id]])
    seen, runs, up = store.load(session, paused), started_runs(session, paused, now), scheduler_uptime(session)
    found = {}
    for dag_id in paused:
        if dag_id not in seen or "timetable" not in (stored := definitions[dag_id]):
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
        by_airflow = pauses[dag_id].by_airflow_at if dag_id in pauses else None
        found[dag_id] = Schedules(events, paused[dag_id], by_airflow, up if any(e.pending for e in events) else ())
    return found
