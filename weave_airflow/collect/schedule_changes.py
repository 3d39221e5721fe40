"""Since when each event has been as it is: its last change, or its DAG's last unpausing."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from airflow.models.log import Log
from airflow.models.serialized_dag import SerializedDagModel
from sqlalchemy import func, or_, select
from sqlalchemy.orm import Session

from weave_airflow.collect.definitions import definitions_by_id
from weave_airflow.events import stored_events
from weave_airflow.model.finding import stable_id
from weave_airflow.store import schedules
from weave_airflow.store.schedules import Seen

# Further back than this, a schedule is taken to be as old as the oldest version that is read.
_MOST_VERSIONS = 20


def signatures(stored: Mapping[str, Any]) -> dict[str, str]:
    own = {
        event.name: (event.cron, event.timezone, event.enabled, event.job, event.place)
        for event in stored_events(stored)
    }
    return {name: stable_id(json.dumps(it, sort_keys=True)) for name, it in {"": stored["timetable"], **own}.items()}


def track_changes(session: Session, paused: Mapping[str, bool], unpaused_at: Mapping[str, datetime]) -> dict[str, Seen]:
    """Reads only the versions that are new since the last scan, and remembers what they say."""
    held = schedules.load(session, paused)
    place = func.row_number().over(
        partition_by=SerializedDagModel.dag_id, order_by=SerializedDagModel.created_at.desc()
    )
    columns = (SerializedDagModel.id, SerializedDagModel.dag_id, SerializedDagModel.last_updated, place.label("place"))
    ranked = select(*columns).where(SerializedDagModel.dag_id.in_(paused)).subquery()
    versions = session.execute(select(ranked).where(ranked.c.place <= _MOST_VERSIONS).order_by(ranked.c.place.desc()))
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
        logged = unpaused_at.get(dag_id)
        if logged and (old.unpaused_at is None or logged > old.unpaused_at):
            seen[dag_id] = replace(old, paused=paused[dag_id], unpaused_at=logged)
        elif old.paused != paused[dag_id]:
            # Unpaused with nothing in the log, so all that is known is that it was by now.
            seen[dag_id] = replace(
                old, paused=paused[dag_id], unpaused_at=datetime.now(UTC) if old.paused else old.unpaused_at
            )
    schedules.save(session, {dag_id: its for dag_id, its in seen.items() if its != held.get(dag_id)})
    return seen


def read_pauses(session: Session, dag_ids: Collection[str]) -> tuple[dict[str, datetime], dict[str, datetime]]:
    """When each DAG was last unpaused; and when Airflow paused it, if nobody has paused or unpaused it since."""
    events = ("patch_dag", "patch_dags", "cli_dag_unpause", "cli_dag_pause", "paused")
    query = select(Log.event, Log.dttm, Log.dag_id, Log.extra).where(
        Log.event.in_(events), or_(Log.dag_id.in_(dag_ids), Log.event == "patch_dags")
    )
    last: dict[str, dict[str, datetime]] = defaultdict(dict)
    for row in session.execute(query.order_by(Log.dttm)):
        extra = row.extra or ""
        unpauses = row.event == "cli_dag_unpause" or '"is_paused": false' in extra
        pattern = re.search(r'"dag_id_pattern": "([^"]*)"', extra)
        text = pattern[1].strip("~%").lower() if pattern else ""
        for dag_id in [each for each in dag_ids if text in each.lower()] if row.event == "patch_dags" else [row.dag_id]:
            if row.event == "paused":
                last["by Airflow"][dag_id] = row.dttm
            elif unpauses or row.event != "patch_dags":
                last["by Airflow"].pop(dag_id, None)
            if unpauses:
                last["unpaused"][dag_id] = row.dttm
    return last["unpaused"], last["by Airflow"]
