"""The run policy's decisions: whether a task may start, and how a run ended."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from weave_airflow.loads.terms import InvalidLoadError, switch, texts, waivers
from weave_airflow.model.load import BROKEN, COMPLETED, HELD_BACK, RunOutcome, TaskOutcome
from weave_airflow.model.wording import quoted

# Of a mapped task's instances, the first of these speaks for the task.
_WORST_FIRST = (*reversed(BROKEN), *HELD_BACK, TaskOutcome.WITH_REJECTS, TaskOutcome.SUCCEEDED, *TaskOutcome)


@dataclass(frozen=True, slots=True)
class Policy:
    fault_tolerant: bool
    selected: frozenset[str]

    @classmethod
    def of_run(cls, conf: Mapping[str, Any], fault_tolerant: bool, task_ids: Collection[str]) -> Policy:
        """Checks the loads' own keys too, so that a conf with a mistake in it starts nothing."""
        waivers(conf)
        switch(conf, "dry_run")
        selected = texts(conf, "select", "task ids")
        if selected == []:
            raise InvalidLoadError('"select" in the run conf is empty. Leave it out to run every task.')
        if unknown := sorted(set(selected or ()).difference(task_ids)):
            raise InvalidLoadError(f'"select" in the run conf names no task of this DAG: {quoted(unknown)}.')
        return cls(switch(conf, "fault_tolerant", fault_tolerant), frozenset(selected or task_ids))

    def holds_back(
        self, ancestors: Collection[str], ended: Iterable[tuple[str, TaskOutcome]]
    ) -> tuple[TaskOutcome, str] | None:
        """What becomes of a selected task, and why, given the instances that have ended. None lets it start."""
        ended = [(task_id, outcome) for task_id, outcome in ended if task_id in self.selected]

        def among(outcomes: Collection[TaskOutcome], *, above: bool = True) -> str:
            return quoted(sorted({t for t, outcome in ended if outcome in outcomes and (t in ancestors or not above)}))

        if tasks := among([TaskOutcome.INVALID]):
            return TaskOutcome.BLOCKED, f"{tasks} could not be validated"
        if not self.fault_tolerant and (tasks := among(BROKEN)):
            return TaskOutcome.BLOCKED, f"{tasks} failed"
        if tasks := among([TaskOutcome.BLOCKED]):
            return TaskOutcome.BLOCKED, f"{tasks} could not start"
        if tasks := among([TaskOutcome.SKIPPED]):
            return TaskOutcome.SKIPPED, f"{tasks} skipped"
        if not self.fault_tolerant and (tasks := among(BROKEN, above=False)):
            return TaskOutcome.NEVER_SCHEDULED, f"{tasks} failed, and the run is fail-fast"
        return None


def worst(outcomes: Iterable[TaskOutcome]) -> TaskOutcome:
    return min(outcomes, key=_WORST_FIRST.index)


def run_outcome(outcomes: Collection[TaskOutcome]) -> RunOutcome:
    if any(outcome in (*BROKEN, *HELD_BACK) for outcome in outcomes):
        return RunOutcome.PARTIAL if any(outcome in COMPLETED for outcome in outcomes) else RunOutcome.FAILED
    return RunOutcome.WITH_REJECTS if TaskOutcome.WITH_REJECTS in outcomes else RunOutcome.SUCCEEDED
