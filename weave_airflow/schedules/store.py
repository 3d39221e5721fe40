"""When each schedule was last changed. Airflow overwrites a DAG version that has no runs, and so forgets."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

from pydantic import TypeAdapter
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from weave_airflow.db.bulk import insert_all
from weave_airflow.db.state import take_turn
from weave_airflow.db.tables import schedule


@dataclass(frozen=True, slots=True)
class Seen:
    # The change of the DAG's definition that was looked at last.
    version_at: datetime
    # For each event, a hash of its schedule and since when it has been so. The timetable's name is empty.
    events: dict[str, tuple[str, datetime]]
    paused: bool = False
    unpaused_at: datetime | None = None


_SEEN = TypeAdapter(Seen)


def load(session: Session, dag_ids: Collection[str]) -> dict[str, Seen]:
    rows = session.execute(select(schedule).where(schedule.c.dag_id.in_(dag_ids)))
    return {row.dag_id: _SEEN.validate_python(row.seen) for row in rows}


def save(session: Session, changed: Mapping[str, Seen]) -> None:
    if changed:
        take_turn(session)
        session.execute(delete(schedule).where(schedule.c.dag_id.in_(changed)))
        rows = [{"dag_id": dag_id, "seen": _SEEN.dump_python(seen, mode="json")} for dag_id, seen in changed.items()]
        insert_all(session, schedule, rows)
        session.commit()
