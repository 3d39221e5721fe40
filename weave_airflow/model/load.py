"""What a guarded load did or would have done, and how a task and a run of loads ended."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Literal


class TaskOutcome(StrEnum):
    SUCCEEDED = "succeeded"
    WITH_REJECTS = "succeeded_with_rejects"
    FAILED = "failed"
    INVALID = "invalid"
    BLOCKED = "blocked"
    NEVER_SCHEDULED = "never_scheduled"
    # These two were not meant to run, and count neither for nor against a run.
    NOT_SELECTED = "not_selected"
    SKIPPED = "skipped"


COMPLETED = (TaskOutcome.SUCCEEDED, TaskOutcome.WITH_REJECTS)
BROKEN = (TaskOutcome.FAILED, TaskOutcome.INVALID)
HELD_BACK = (TaskOutcome.BLOCKED, TaskOutcome.NEVER_SCHEDULED)


class RunOutcome(StrEnum):
    SUCCEEDED = "succeeded"
    WITH_REJECTS = "succeeded_with_rejects"
    PARTIAL = "partially_succeeded"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Change:
    # What the target held before the load.
    held: int
    inserts: int = 0
    updates: int = 0
    deletes: int = 0

    @property
    def size(self) -> int:
        return self.inserts + self.updates + self.deletes


# The one limit that is breached when it is reached.
A_THIRD = 100 / 3


@dataclass(frozen=True, slots=True)
class Breach:
    action: Literal["delete", "update"]
    count: int
    limit_percent: float


@dataclass(frozen=True, slots=True)
class LoadResult:
    """It holds counts and names, and none of the data."""

    target: str
    unit: Literal["row", "file"]
    change: Change
    # How many, by reason.
    rejects: Mapping[str, int] = field(default_factory=dict)
    rejects_in: str | None = None
    tolerant: bool = False
    breaches: tuple[Breach, ...] = ()
    # The run conf waived its limits, whether or not it needed that.
    waived: bool = False
    # What no tolerance or waiver lets through, each to follow "it would": 'break the unique key (code)'.
    conflicts: tuple[str, ...] = ()
    dry_run: bool = False
    # As the load left it.
    bookmark: datetime | None = None

    @property
    def rejected(self) -> int:
        return sum(self.rejects.values())

    @property
    def refused(self) -> bool:
        return bool(self.conflicts or (self.rejects and not self.tolerant) or (self.breaches and not self.waived))

    @property
    def applies(self) -> bool:
        return not (self.refused or self.dry_run)


@dataclass(frozen=True, slots=True)
class Note:
    """What a task instance leaves in XCom, where Airflow's state says too little. Later releases must read it."""

    outcome: TaskOutcome
    load: LoadResult | None = None
    # Its task is the run policy's last, which does no work of its own.
    closes_run: bool = False


@dataclass(frozen=True, slots=True)
class Instance:
    """How a task instance ended."""

    outcome: TaskOutcome
    ended_at: datetime | None = None
    load: LoadResult | None = None


_WITHOUT_A_NOTE = {
    "success": TaskOutcome.SUCCEEDED,
    "failed": TaskOutcome.FAILED,
    "upstream_failed": TaskOutcome.BLOCKED,
    "skipped": TaskOutcome.SKIPPED,
    "removed": TaskOutcome.SKIPPED,
}
# A note counts only beside the state that its writer meant: a person may have marked the task since.
_NOTES_OF_STATE = {
    "success": COMPLETED,
    "failed": BROKEN,
    "skipped": (*HELD_BACK, TaskOutcome.NOT_SELECTED),
}


def outcome_of(state: str | None, noted: TaskOutcome | None) -> TaskOutcome:
    """Says how a task instance ended, in a run that has."""
    if noted and noted in _NOTES_OF_STATE.get(state or "", ()):
        return noted
    return _WITHOUT_A_NOTE.get(state or "", TaskOutcome.NEVER_SCHEDULED)
