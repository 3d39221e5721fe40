"""Since when each event has been as it is: its last change, or its DAG's last unpausing."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy.orm import Session

from weave_airflow.airflow_io.definitions.embedding import stored_events
from weave_airflow.airflow_io.metadata.definitions import definitions_by_id
from weave_airflow.airflow_io.metadata.schedules import Pauses, are_paused, read_pauses, recent_versions
from weave_airflow.model.finding import stable_id
from weave_airflow.schedules import store
from weave_airflow.schedules.store import Seen


def signatures(stored: Mapping[str, Any]) -> dict[str, str]:
    own = {
        event.name: (event.cron, event.timezone, event.enabled, event.job, event.place)
        for event in stored_events(stored)
    }
    return {name: stable_id(json.dumps(it, sort_keys=True)) for name, it in {"": stored["timetable"], **own}.items()}


def track_changes(session: Session, dag_ids: Collection[str]) -> None:
    """Reads only the versions that are new since the last scan, and remembers what they say. It commits."""
    paused = are_paused(session, dag_ids)
    pauses = read_pauses(session, paused)
    held = store.load(session, paused)
    versions = recent_versions(session, paused)
    new = [row for row in versions if row.dag_id not in held or row.last_updated > held[row.dag_id].version_at]
    found = {
        id_: signatures(stored)
        for id_, stored in definitions_by_id(session, [row.id for row in new])
        if "timetable" in stored
    }
    seen = dict(held)
    for row in new:
        old = seen.get(row.dag_id) or Seen(row.last_updated, {}, paused[row.dag_id])
        events = {
            name: old.events[name] if old.events.get(name, ("",))[0] == signature else (signature, row.last_updated)
            for name, signature in found.get(row.id, {}).items()
        }
        seen[row.dag_id] = replace(old, version_at=max(row.last_updated, old.version_at), events=events)
    for dag_id, old in seen.items():
        logged, at = pauses.get(dag_id, Pauses()), old.unpaused_at
        # Scripts unpause DAGs that are not paused. A DAG that was created paused has no row that says so.
        was_paused = logged.was_paused or old.paused or dag_id not in held
        if logged.unpaused_at and was_paused and (at is None or logged.unpaused_at > at):
            at = logged.unpaused_at
        elif old.paused and not paused[dag_id]:
            at = datetime.now(UTC)  # the log does not say, so all that is known is that it was by now
        seen[dag_id] = replace(old, paused=paused[dag_id], unpaused_at=at)
    store.save(session, {dag_id: its for dag_id, its in seen.items() if its != held.get(dag_id)})
