"""What its recent runs have left of a guarded load's target."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from weave_airflow.loads.policy import worst
from weave_airflow.model.graph import Graph
from weave_airflow.model.load import BROKEN, COMPLETED, HELD_BACK, Instance, LoadResult, TaskOutcome
from weave_airflow.model.snapshot import RECENT_DAYS, RECENT_RUNS, Dag, Run, Task
from weave_airflow.model.wording import moment, quoted

NO_LOAD = f"it has not loaded in its DAG's last {RECENT_RUNS} runs within {RECENT_DAYS} days"
NO_ACCOUNT = "its last load left no account in XCom that Weave can read"


class State(StrEnum):
    FAILED = "failed"
    STALE = "stale"
    UNCHECKED = "unchecked"
    ESTABLISHED = "established"


@dataclass(frozen=True, slots=True)
class Turn:
    """One task in one run."""

    run: Run
    instances: tuple[Instance, ...]

    @property
    def outcome(self) -> TaskOutcome:
        return worst(instance.outcome for instance in self.instances)

    @property
    def at(self) -> datetime:
        """Its own end: clearing another task of an old run does not make this one new."""
        return max(instance.ended_at or self.run.ended_at for instance in self.instances)

    @property
    def results(self) -> list[LoadResult]:
        return [instance.load for instance in self.instances if instance.load]

    @property
    def lacks_an_account(self) -> bool:
        return any(instance.outcome in COMPLETED and instance.load is None for instance in self.instances)


@dataclass(frozen=True, slots=True)
class Health:
    state: State
    # A clause about the task.
    why: str
    # The one that made it so.
    turn: Turn | None = None
    behind: tuple[str, ...] = ()


def is_dry(run: Run) -> bool:
    return any(instance.load and instance.load.dry_run for its in run.instances.values() for instance in its)


def turns(task_id: str, runs: Sequence[Run], outcomes: Sequence[TaskOutcome]) -> Iterator[Turn]:
    for run in runs:
        # In a run with no instances listed, whatever ran succeeded.
        plain = (Instance(TaskOutcome.SUCCEEDED),) if task_id in run.task_seconds and not run.instances else ()
        instances = run.instances.get(task_id, plain)
        if instances and (turn := Turn(run, instances)).outcome in outcomes:
            yield turn


def real_runs(dag: Dag, now: datetime) -> list[Run]:
    """A run that was stopped may have loaded first."""
    return [run for run in dag.recent_runs(now, stopped=True) if not is_dry(run)]


def latest(task_id: str, runs: Sequence[Run], outcomes: Sequence[TaskOutcome]) -> Turn | None:
    return max(turns(task_id, runs, outcomes), key=lambda turn: turn.at, default=None)


def health_of(task: Task, dag: Dag, now: datetime) -> Health:
    runs = real_runs(dag, now)
    attempt, held = (latest(task.task_id, runs, outcomes) for outcomes in ((*COMPLETED, *BROKEN), HELD_BACK))
    if attempt and (attempt.outcome in BROKEN or any(result.refused for result in attempt.results)):
        how = "could not be validated" if attempt.outcome is TaskOutcome.INVALID else "failed"
        how = "was refused" if any(result.refused for result in attempt.results) else how
        return Health(State.FAILED, f"its last load {how} on {moment(attempt.at)}", attempt)
    since = f"it last loaded on {moment(attempt.at)}" if attempt else "it has not loaded in recent runs"
    if held and (attempt is None or held.at > attempt.at):
        how = "blocked" if held.outcome is TaskOutcome.BLOCKED else "never scheduled"
        return Health(State.STALE, f"it was {how} in the run that ended on {moment(held.run.ended_at)}; {since}", held)
    if attempt is None:
        return Health(State.UNCHECKED, NO_LOAD)
    if attempt.lacks_an_account:
        return Health(State.UNCHECKED, NO_ACCOUNT, attempt)
    graph = Graph(dag.tasks)
    ancestors = [graph.tasks[task_id] for task_id in graph.ancestors(task.task_id)]
    if newer := [each.task_id for each in ancestors if _has_written_since(each, task, runs, attempt.at)]:
        return Health(State.STALE, f"{since}, and {quoted(newer)} changed data after that", attempt, tuple(newer))
    if broken := [each.task_id for each in ancestors if latest(each.task_id, [attempt.run], BROKEN)]:
        return Health(State.STALE, f"{since}, from what {quoted(broken)} left on failing", attempt, tuple(broken))
    return Health(State.ESTABLISHED, since, attempt)


def _has_written_since(ancestor: Task, load: Task, runs: Sequence[Run], since: datetime) -> bool:
    for turn in turns(ancestor.task_id, runs, COMPLETED):
        wrote = any(result.change.size for result in turn.results) if turn.results else ancestor.writes_data
        # A branch that passes the load by is the DAG's own design.
        if wrote and turn.at > since and not latest(load.task_id, [turn.run], [TaskOutcome.SKIPPED]):
            return True
    return False
