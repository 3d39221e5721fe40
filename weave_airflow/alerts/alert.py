"""Incidents, and the alerts that tell a channel when one begins and ends."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

# These stand where a rule's id does, in alerts that are about no DAG.
SCHEDULER_DOWN = "weave.scheduler"
SCAN_OVERDUE = "weave.scan"


class State(StrEnum):
    PROBLEM = "problem"
    # Its rule has looked again, and found nothing wrong.
    CLEARED = "cleared"
    # Weave has stopped following it, and does not know it to be fixed.
    CLOSED = "closed"


@dataclass(frozen=True, slots=True)
class Incident:
    id: str
    rule: str
    dag_id: str | None = None
    task_id: str | None = None
    column: str | None = None


@dataclass(frozen=True, slots=True)
class Followed:
    """An incident that one channel has been told of, or will be when a snooze ends or it stands alone."""

    incident: Incident
    opened_at: datetime
    snoozed_as: str | None = None
    # Since when it has been off the list of problems, with its rule unable to say that it is fixed.
    # For a symptom, since when its cause has gone.
    unsure_since: datetime | None = None
    # The finding that was not told, because its cause was.
    symptom_id: str | None = None

    @property
    def is_told(self) -> bool:
        return self.snoozed_as is None and self.symptom_id is None


@dataclass(frozen=True, slots=True)
class Alert:
    incident: Incident
    state: State
    message: str
    at: datetime
    id: int = 0


@dataclass(frozen=True, slots=True)
class Backlog:
    channel: str
    waiting: int = 0
    # When the oldest of them was made.
    since: datetime | None = None
    # Tries that have failed in a row, and why the last did.
    failures: int = 0
    error: str | None = None
