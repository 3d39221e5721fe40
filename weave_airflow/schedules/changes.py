"""Since when each event has been as it is: its last change, or its DAG's last unpausing."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from airflow.models.log import Log
from airflow.models.serialized_dag import SerializedDagModel
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from weave_airflow.airflow_io.metadata.definitions import definitions_by_id
from weave_airflow.events import stored_events
from weave_airflow.model.finding import stable_id
from weave_airflow.schedules import store
from weave_airflow.schedules.store import Seen

# Further back than this, a schedule is taken to be as old as the oldest version that is read.
_MOST_VERSIONS = 20


@dataclass(slots=True)
class Pauses:
    """What the audit log says of one DAG."""

    unpaused_at: datetime | None = None
    # A pausing is logged before that.
    was_paused: bool = False
    # Airflow paused it, and nobody has paused or unpaused it since.
    by_airflow_at: datetime | None = None


def signatures(stored: Mapping[str, Any]) -> dict[str, str]:
    own = {
        event.name: (event.cron, event.timezone, event.enabled, event.job, event.place)
        for event in stored_events(stored)
    }
    return {name: stable_id(json.dumps(it, sort_keys=True)) for name, it in {"": stored["timetable"], **own}.items()}


def track_changes(session: Session, paused: Mapping[str, bool], pauses: Mapping[str, Pauses]) -> dict[str, Seen]:
    """Reads only the versions that are new since the last scan, and remembers what they say."""
    held = store.load(session, paused)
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
        logged, at = pauses.get(dag_id, Pauses()), old.unpaused_at
        # Scripts unpause DAGs that are not paused. A DAG that was created paused has no row that says so.
        was_paused = logged.was_paused or old.paused or dag_id not in held
        if logged.unpaused_at and was_paused and (at is None or logged.unpaused_at > at):
            at = logged.unpaused_at
        elif old.paused and not paused[dag_id]:
            at = datetime.now(UTC)  # the log does not say, so all that is known is that it was by now
        seen[dag_id] = replace(old, paused=paused[dag_id], unpaused_at=at)
    store.save(session, {dag_id: its for dag_id, its in seen.items() if its != held.get(dag_id)})
    return seen


def read_pauses(session: Session, dag_ids: Collection[str]) -> dict[str, Pauses]:
    """A request that changes many DAGs is left out, since its row does not say which."""
    events = ("patch_dag", "cli_dag_unpause", "cli_dag_pause", "paused")
    query = select(Log.event, Log.dttm, Log.dag_id, Log.extra).where(Log.event.in_(events), Log.dag_id.in_(dag_ids))
    found: dict[str, Pauses] = defaultdict(Pauses)
    is_paused: dict[str, bool] = {}
    for row in session.execute(query.order_by(Log.dttm)):
        its, before = found[row.dag_id], is_paused.get(row.dag_id)
        is_paused[row.dag_id] = not (row.event == "cli_dag_unpause" or '"is_paused": false' in (row.extra or ""))
        its.by_airflow_at = row.dttm if row.event == "paused" else None
        if not is_paused[row.dag_id] and before is not False:
            its.unpaused_at, its.was_paused = row.dttm, bool(before)
    return found
