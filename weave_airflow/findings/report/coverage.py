"""What is unchecked, counted by reason. Each task and DAG is counted once, so the counts add up to the summary's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from weave_airflow.checks.obstacles import OBSTACLES, OTHER, Obstacle, obstacle_of
from weave_airflow.model.finding import WHOLE_DAG, Answer, Outcome

_PLACE = {each: place for place, each in enumerate((*OBSTACLES, OTHER))}


@dataclass(frozen=True, slots=True)
class Subject:
    dag_id: str
    task_id: str | None
    reason: str


@dataclass(frozen=True, slots=True)
class Gap:
    obstacle: Obstacle
    subjects: tuple[Subject, ...]


def gaps_in(task_ids: Mapping[str, Iterable[str]], outcomes: Iterable[Outcome]) -> tuple[Gap, ...]:
    """The largest first."""
    reasons: dict[tuple[str, str], list[str]] = defaultdict(list)
    for outcome in outcomes:
        said: dict[str, list[str]] = defaultdict(list)
        for finding in outcome.findings:
            if finding.answer is Answer.UNCHECKED:
                said[finding.task_id or WHOLE_DAG].append(finding.text)
        for subject in outcome.unchecked.intersection([WHOLE_DAG, *task_ids[outcome.dag_id]]):
            # A family that did not run says so once, of the whole DAG.
            reasons[outcome.dag_id, subject] += said.get(subject) or said[WHOLE_DAG]
    subjects: dict[Obstacle, list[Subject]] = defaultdict(list)
    for (dag_id, task_id), its in sorted(reasons.items()):
        first = min(its, key=lambda reason: (_PLACE[obstacle_of(reason)], reason), default="")
        subjects[obstacle_of(first)].append(Subject(dag_id, task_id or None, first))
    gaps = (Gap(obstacle, tuple(its)) for obstacle, its in subjects.items())
    return tuple(sorted(gaps, key=lambda gap: (-len(gap.subjects), _PLACE[gap.obstacle])))
