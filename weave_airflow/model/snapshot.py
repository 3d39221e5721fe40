"""What Weave knows of a DAG at one moment: the input of every rule."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum

RECENT_DAYS = 30
RECENT_RUNS = 20
# Confidence alone looks this far back, to see earlier month ends.
LONG_DAYS = 100
LONG_RUNS = 100


class Ending(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"
    MARKED_SUCCESS = "marked_success"


@dataclass(frozen=True, slots=True)
class Run:
    """A run that has ended. A macro call is not a run, and never gets this far."""

    run_id: str
    ending: Ending
    due_at: datetime
    ended_at: datetime
    backfill: bool = False
    # Mapped instances are added up. A task that did not run is absent.
    task_seconds: Mapping[str, float] = field(default_factory=dict)
    failed_tasks: tuple[str, ...] = ()

    @property
    def seconds(self) -> float:
        return sum(self.task_seconds.values())

    @property
    def key(self) -> str:
        """Tells this ending from the same run's next one, after someone clears it."""
        return f"{self.run_id}@{self.ended_at.timestamp():.6f}"


@dataclass(frozen=True, slots=True)
class Task:
    task_id: str


@dataclass(frozen=True, slots=True)
class Dag:
    dag_id: str
    tasks: tuple[Task, ...] = ()
    runs: tuple[Run, ...] = ()  # newest first
    unreadable: bool = False

    @property
    def task_ids(self) -> tuple[str, ...]:
        return tuple(task.task_id for task in self.tasks)

    def recent_runs(self, now: datetime, *, backfills: bool = True) -> tuple[Run, ...]:
        """The runs that rules judge, newest first."""
        since = now - timedelta(days=RECENT_DAYS)
        runs = [run for run in self.runs if since <= run.ended_at <= now and (backfills or not run.backfill)]
        return tuple(run for run in runs[:RECENT_RUNS] if run.ending is not Ending.STOPPED)


@dataclass(frozen=True, slots=True)
class Context:
    """What a rule may know beyond the DAG in hand."""

    now: datetime
