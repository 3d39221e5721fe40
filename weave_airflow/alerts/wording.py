"""How one alert reads. Each is a single line of plain text, whatever its finding held."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from weave_airflow.alerts.alert import SCAN_OVERDUE, SCHEDULER_DOWN, Alert, Incident, State
from weave_airflow.checks.catalogue import FILE_RULES
from weave_airflow.checks.causes.grouping import Cause
from weave_airflow.findings.report import sentences
from weave_airflow.model.finding import FILE_PREFIX, Finding

MOST_CHARACTERS = 500

_OWN_TITLES = {SCHEDULER_DOWN: "Scheduler is down", SCAN_OVERDUE: "Weave's scan is overdue"}


def one_line(text: str, most: int = MOST_CHARACTERS) -> str:
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    return line if len(line) <= most else line[: most - 1] + "…"


def title(rule: str) -> str:
    return _OWN_TITLES.get(rule) or sentences.title(rule)


def name(incident: Incident) -> str:
    path = "/".join(filter(None, ((incident.dag_id or "Airflow").removeprefix(FILE_PREFIX), incident.task_id)))
    return one_line(f"{path} ({incident.column})" if incident.column else path, 200)


def incident_of(found: Finding) -> Incident:
    return Incident(
        found.incident, found.rule, found.dag_id, found.task_id, found.about.column and one_line(found.about.column)
    )


def began(causes: Sequence[Cause], now: datetime) -> Alert:
    """Takes the causes of one incident."""
    first, *others = sorted((cause.finding for cause in causes), key=lambda each: each.text)
    symptoms = tuple(each for cause in causes for each in cause.symptoms)
    more = f" {one_line(sentences.symptoms_sentence(Cause(first, symptoms)), 200)}" if symptoms else ""
    if first.rule in FILE_RULES and not first.dag_id.startswith(FILE_PREFIX):
        first = first.with_about(dag_ids=(first.dag_id,))
    message = " ".join([sentences.sentence(first), *(each.text for each in others)])
    return Alert(incident_of(first), State.PROBLEM, one_line(message, MOST_CHARACTERS - len(more)) + more, now)


def accepted(incident: Incident, by: str, reason: str, now: datetime) -> Alert:
    what = f'"{title(incident.rule)}" in "{name(incident)}"'
    return Alert(incident, State.CLOSED, one_line(f"{by} accepted {what} as the new normal: {reason}"), now)


def ended(incident: Incident, state: State, reason: str, now: datetime) -> Alert:
    what = f'"{title(incident.rule)}" in "{name(incident)}"'
    if state is State.CLEARED:
        return Alert(incident, state, f"Weave checked again, and no longer finds {what}.", now)
    return Alert(incident, state, one_line(f"Weave does not know whether {what} is fixed: {reason}."), now)
