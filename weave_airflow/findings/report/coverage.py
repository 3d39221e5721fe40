"""What is unchecked, counted by reason. Each task and DAG is counted once, so the counts add up to the summary's."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from weave_airflow.checks.obstacles import OBSTACLES, OTHER, Obstacle, obstacle_of
from weave_airflow.model.finding import WHOLE_DAG, Answer, Outcome

_PLACE = {each: place for place, each in enumerate((*OBSTACLES, OTHER))}
# By an obstacle's name and then by DAG, how many subjects it leaves unchecked.
Counts = dict[str, Counter[str]]


@dataclass(frozen=True, slots=True)
class Subject:
    dag_id: str
    task_id: str | None
    reason: str


@dataclass(frozen=True, slots=True)
class Gap:
    obstacle: Obstacle
    subjects: tuple[Subject, ...]
    # More of them, which are only counted.
    unlisted: int = 0

    @property
    def count(self) -> int:
        return len(self.subjects) + self.unlisted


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
    return _largest_first(Gap(obstacle, tuple(its)) for obstacle, its in subjects.items())


def counts_of(gaps: Iterable[Gap]) -> Counts:
    return {gap.obstacle.name: Counter(each.dag_id for each in gap.subjects) for gap in gaps}


def first_of(listed: Iterable[Gap], others: Counts, limit: int) -> tuple[Gap, ...]:
    """Each with its first subjects. `others` counts those of the DAGs that are not listed."""
    subjects, numbers = {gap.obstacle: gap.subjects for gap in listed}, Counter[Obstacle]()
    for name, by_dag in others.items():
        numbers[next((each for each in OBSTACLES if each.name == name), OTHER)] += by_dag.total()
    numbers += Counter({obstacle: len(its) for obstacle, its in subjects.items()})
    shown = {obstacle: subjects.get(obstacle, ())[:limit] for obstacle in numbers}
    return _largest_first(Gap(obstacle, its, numbers[obstacle] - len(its)) for obstacle, its in shown.items())


def _largest_first(gaps: Iterable[Gap]) -> tuple[Gap, ...]:
    return tuple(sorted(gaps, key=lambda gap: (-gap.count, _PLACE[gap.obstacle])))
