"""Problems, as causes with their symptoms. Whatever is not among the problems given causes nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from weave_airflow.checks.causes.explaining import Explaining
from weave_airflow.checks.causes.links import Links
from weave_airflow.model.finding import Answer, Finding

# By how a rule's id begins: what has stopped or failed, then bad data, then what will fail, then the rest.
_URGENCY = (
    ("runs.failed", "runs.hidden_failure", "runs.stuck", "schedule.missed", "schedule.stopped", "config.import"),
    ("data.", "dbt.", "loads.", "tables."),
    ("config.sql", "config.allocation", "config.reference", "order.", "schedule."),
)
_YET_TO_HAPPEN = 2
_NEVER = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Cause:
    finding: Finding
    # Each comes after the one that it follows from.
    symptoms: tuple[Finding, ...] = ()

    @property
    def problems(self) -> tuple[Finding, ...]:
        return self.finding, *self.symptoms

    @property
    def affected(self) -> int:
        """How many other tasks and DAGs have a symptom of it."""
        own = {(self.finding.dag_id, task_id) for task_id in (None, *self.finding.tasks)}
        return len({(each.dag_id, each.task_id) for each in self.symptoms} - own)

    @property
    def rank(self) -> tuple[int, bool, bool, int, int, int, str, str, str, str]:
        found, every = self.finding, self.problems
        readers = {reader for each in every for reader in each.about.downstream or ()}
        urgent = min(urgency(each.rule) for each in every)
        weight = (urgent >= _YET_TO_HAPPEN, -self.affected, urgent, -len(readers))
        return (
            found.tier,
            found.snooze is not None,
            *weight,
            found.dag_id,
            found.task_id or "",
            found.rule,
            found.text,
        )


def urgency(rule_id: str) -> int:
    return next((place for place, starts in enumerate(_URGENCY) if rule_id.startswith(starts)), len(_URGENCY))


def by_cause(findings: Iterable[Finding], links: Links) -> list[Cause]:
    """Those that affect most come first."""
    problems = sorted((each for each in findings if each.answer is Answer.PROBLEM), key=_seniority)
    explaining = Explaining(problems, links)
    parents: dict[str, str] = {}
    for symptom in problems:
        # A doubt must not hide what is sure.
        able = (each for each in explaining.causes_of(symptom) if each.tier <= symptom.tier)
        if cause := next((each for each in able if _root(each.id, parents)[0] != symptom.id), None):
            parents[symptom.id] = cause.id
    symptoms: dict[str, list[Finding]] = defaultdict(list)
    places = {id_: _root(id_, parents) for id_ in parents}
    for each in sorted((each for each in problems if each.id in parents), key=lambda each: places[each.id][1]):
        symptoms[places[each.id][0]].append(replace(each, caused_by=places[each.id][0]))
    causes = (Cause(each, tuple(symptoms.get(each.id, ()))) for each in problems if each.id not in parents)
    return sorted(causes, key=lambda cause: cause.rank)


def flattened(causes: Sequence[Cause]) -> tuple[Finding, ...]:
    """Every cause, and then every symptom."""
    return *(cause.finding for cause in causes), *(each for cause in causes for each in cause.symptoms)


def causes_first(findings: Sequence[Finding], links: Links) -> tuple[Finding, ...]:
    """The same findings with `caused_by`. In each tier the causes come before the symptoms."""
    problems = flattened(by_cause(findings, links))
    unchecked = (each for each in findings if each.answer is Answer.UNCHECKED)
    return tuple(sorted((*problems, *unchecked), key=lambda each: each.tier))


def as_marked(findings: Iterable[Finding]) -> list[Cause]:
    """Goes by `caused_by`, and keeps the order. A symptom whose cause is not among these stands alone."""
    problems = {each.id: each for each in findings if each.answer is Answer.PROBLEM}
    symptoms: dict[str | None, list[Finding]] = defaultdict(list)
    for each in problems.values():
        symptoms[each.caused_by].append(each)
    return [
        Cause(each, tuple(symptoms.get(each.id, ()))) for each in problems.values() if each.caused_by not in problems
    ]


def _seniority(finding: Finding) -> tuple[int, bool, datetime, str, str, str]:
    """A DAG that was failing already has been told of, or snoozed, for that. It cannot stand for a new outage."""
    began, since = finding.began_at or finding.happened_at or _NEVER, finding.details.get("since")
    was_failing = finding.about.run_id is not None and (since is None or datetime.fromisoformat(since) < began)
    return (
        finding.tier,
        bool(finding.about.cause) and was_failing,
        began,
        finding.dag_id,
        finding.task_id or "",
        finding.id,
    )


def _root(id_: str, parents: Mapping[str, str]) -> tuple[str, int]:
    """Also gives how many steps away it is."""
    steps = 0
    while id_ in parents:
        id_, steps = parents[id_], steps + 1
    return id_, steps
