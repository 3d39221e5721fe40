"""What it means that a problem is no longer listed. Often it is not that the problem is fixed."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timedelta

from weave_airflow.airflow_io.metadata.dags import DagStatus
from weave_airflow.alerts.alert import Incident, State
from weave_airflow.checks.catalogue import FAMILIES, FILE_RULES, RULES
from weave_airflow.checks.rule import TaskRule
from weave_airflow.model.finding import FILE_PREFIX, WHOLE_DAG, Answer, Outcome

# Some subjects are never fully checked. An incident that waited for that would hide the problem's return for ever.
PATIENCE = timedelta(hours=24)

_FAMILY_OF = {rule.id: family.name for family in FAMILIES.values() for rule in family.rules}


def ending(
    incident: Incident, outcomes: Mapping[str, Outcome], dag: DagStatus | None, unsure_since: datetime, now: datetime
) -> tuple[State, str] | None:
    """Says how an incident with no open problem ended and why, or gives None while that cannot be said.

    `outcomes` are its DAG's, by family.
    """
    if (incident.dag_id or "").startswith(FILE_PREFIX):
        return (State.CLEARED, "") if dag else (State.CLOSED, "the file has gone, or Airflow has no DAG from it")
    if dag is None or not outcomes:
        return State.CLOSED, "the DAG has been removed"
    if (rule := RULES.get(incident.rule)) is None:
        return State.CLOSED, "Weave no longer has that rule"
    problems = [f for outcome in outcomes.values() for f in outcome.findings if f.answer is Answer.PROBLEM]
    if dag.stale:
        is_broken = any(found.rule in FILE_RULES for found in problems)
        return None if is_broken else (State.CLOSED, "Airflow no longer parses the DAG")
    outcome, its = outcomes.get(_FAMILY_OF[rule.id]), (incident.task_id, incident.column)
    if outcome is None or outcome.failed or any(rule.hidden_by(found, *its) for found in problems):
        return None
    if incident.task_id and incident.task_id not in outcome.task_ids:
        return State.CLOSED, "the task has been removed"
    if why := next(filter(None, (rule.ended_by(found, *its) for found in problems)), None):
        return State.CLOSED, why
    for found in outcome.findings:
        if (
            found.answer is Answer.UNCHECKED
            and found.rule == incident.rule
            and found.task_id in (None, incident.task_id)
        ):
            if now - unsure_since < PATIENCE:
                return None
            return State.CLOSED, f"for a day Weave hasn't fully checked it ({found.text})"
    subject = incident.task_id if isinstance(rule, TaskRule) else WHOLE_DAG
    if dag.paused and rule.silent_when_paused:
        return State.CLOSED, "the DAG is paused"
    if subject not in outcome.covered and not rule.only_when_broken:
        return State.CLOSED, "the rule no longer applies to it"
    if rule.compares_with_last_run:
        return State.CLOSED, "the changed table is now what later runs are compared with"
    return State.CLEARED, ""
