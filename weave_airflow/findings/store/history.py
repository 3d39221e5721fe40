"""When a fault opened and cleared, and what people did about it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.orm import Session

from weave_airflow.db.bulk import insert_all
from weave_airflow.db.tables import action, finding
from weave_airflow.findings.store.rows import as_finding
from weave_airflow.model.finding import Answer, Finding

MOST_EVENTS = 30


class Happening(StrEnum):
    """The values are stored."""

    OPENED = "opened"
    CLEARED = "cleared"
    ACCEPTED = "accepted"
    UNACCEPTED = "unaccepted"
    SNOOZED = "snoozed"
    WOKEN = "woken"


@dataclass(frozen=True, slots=True)
class Event:
    what: Happening
    at: datetime
    by: str | None = None
    reason: str | None = None


def record(session: Session, found: Iterable[Finding], event: Event) -> None:
    done = {"kind": event.what.value, "user_name": event.by, "reason": event.reason, "done_at": event.at}
    faults = dict.fromkeys(each.fault for each in found)
    insert_all(session, action, [{"incident": id_, "table_id": table_id, **done} for id_, table_id in faults])


def history_of(session: Session, found: Finding) -> list[Event]:
    """Oldest first. A fault that each run shows anew is open from the first of them."""
    incident, table_id = found.fault
    its = select(action).where(action.c.incident == incident, action.c.table_id == table_id).order_by(action.c.id)
    done = [Event(Happening(row.kind), row.done_at, row.user_name, row.reason) for row in session.execute(its)]
    alike = (finding.c.dag_id == found.dag_id, finding.c.rule == found.rule, finding.c.task_id == found.task_id)
    rows = session.execute(select(finding).where(*alike, finding.c.answer == Answer.PROBLEM.value))
    spans = [(row.first_seen, row.resolved_at) for row in rows if as_finding(row).fault == found.fault]
    events: list[Event] = []
    for start, end in _joined(spans):
        events.append(Event(Happening.OPENED, start))
        if end and not any(each.what is Happening.ACCEPTED and each.at == end for each in done):
            events.append(Event(Happening.CLEARED, end))
    return sorted([*events, *done], key=lambda event: event.at)[-MOST_EVENTS:]


def _joined(spans: Iterable[tuple[datetime, datetime | None]]) -> list[tuple[datetime, datetime | None]]:
    joined: list[tuple[datetime, datetime | None]] = []
    for start, end in sorted(spans, key=lambda span: span[0]):
        if joined and ((last := joined[-1][1]) is None or start <= last):
            joined[-1] = joined[-1][0], last and end and max(last, end)
        else:
            joined.append((start, end))
    return joined
