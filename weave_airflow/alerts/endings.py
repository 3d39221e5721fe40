"""What it means that a problem is no longer listed. Often it is not that the problem is fixed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from weave_airflow.alerts.alert import DagStatus, Incident, State
from weave_airflow.checks.catalogue import FAMILIES
from weave_airflow.checks.rule import TaskRule
from weave_airflow.model.finding import FILE_PREFIX, WHOLE_DAG, Answer, Finding, Outcome

# Some subjects are never fully checked. An incident that waited for that would hide the problem's return for ever.
PATIENCE = timedelta(hours=24)

_FAMILY_OF = {rule.id: family.name for family in FAMILIES.values() for rule in family.rules}
_ABOUT_TASKS = {rule.id for family in FAMILIES.values() for rule in family.rules if isinstance(rule, TaskRule)}
_APPLY_ONLY_WHEN_BROKEN = {"config.import", "schedule.stopped"}
_SILENT_WHEN_PAUSED = {"schedule.missed", "schedule.overlap", "schedule.stopped"}
_COMPARE_WITH_THE_LAST_RUN = {"data.columns", "data.spread"}


def ending(
    incident: Incident, outcomes: Mapping[str, Outcome], dag: DagStatus | None, unsure_since: datetime, now: datetime
) -> tuple[State, str] | None:
    """For an incident with no open problem: how it ended and why, or None while that cannot be said.

    `outcomes` are its DAG's, by family.
    """
    if (incident.dag_id or "").startswith(FILE_PREFIX):
        return (State.CLEARED, "") if dag else (State.CLOSED, "the file has gone, or Airflow has no DAG from it")
    if dag is None or not outcomes:
        return State.CLOSED, "the DAG has been removed"
    if incident.rule not in _FAMILY_OF:
        return State.CLOSED, "Weave no longer has that rule"
    problems = [f for outcome in outcomes.values() for f in outcome.findings if f.answer is Answer.PROBLEM]
    if dag.stale:
        is_broken = any(found.rule == "config.import" for found in problems)
        return None if is_broken else (State.CLOSED, "Airflow no longer parses the DAG")
    outcome = outcomes.get(_FAMILY_OF[incident.rule])
    if outcome is None or outcome.failed or any(_hides(found, incident) for found in problems):
        return None
    if incident.task_id and incident.task_id not in outcome.task_ids:
        return State.CLOSED, "the task has been removed"
    if incident.rule == "data.empty_values" and any(_lost_its_column(found, incident) for found in problems):
        return State.CLOSED, "the column has gone"
    for found in outcome.findings:
        if (
            found.answer is Answer.UNCHECKED
            and found.rule == incident.rule
            and found.task_id in (None, incident.task_id)
        ):
            if now - unsure_since < PATIENCE:
                return None
            return State.CLOSED, f"for a day Weave hasn't fully checked it ({found.text})"
    subject = incident.task_id if incident.rule in _ABOUT_TASKS else WHOLE_DAG
    if dag.paused and incident.rule in _SILENT_WHEN_PAUSED:
        return State.CLOSED, "the DAG is paused"
    if subject not in outcome.covered and incident.rule not in _APPLY_ONLY_WHEN_BROKEN:
        return State.CLOSED, "the rule no longer applies to it"
    if incident.rule in _COMPARE_WITH_THE_LAST_RUN:
        return State.CLOSED, "the changed table is now what later runs are compared with"
    return State.CLEARED, ""


def _hides(problem: Finding, incident: Incident) -> bool:
    """No failure is hidden in a run that failed, and a database names only the first fault in a statement."""
    if incident.rule == "runs.hidden_failure":
        return problem.rule == "runs.failed"
    return incident.rule == problem.rule == "config.sql" and incident.task_id == problem.task_id


def _lost_its_column(problem: Finding, incident: Incident) -> bool:
    is_lost = problem.rule == "data.columns" and problem.evidence.get("now") is None
    return is_lost and replace(problem, rule=incident.rule).incident == incident.id
