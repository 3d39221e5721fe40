"""Turns outcomes into a report. What is missing or out of date becomes unchecked here, as the report is read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from weave_airflow.checks.catalogue import FILE_RULES
from weave_airflow.checks.engine import not_judged
from weave_airflow.checks.rule import Family
from weave_airflow.findings.report.coverage import gaps_in
from weave_airflow.findings.report.model import Report, Tally
from weave_airflow.model.finding import FILE_PREFIX, WHOLE_DAG, Answer, Finding, Outcome
from weave_airflow.model.wording import count, moment

_FAILED = "Weave's last scan of {topic} did not finish for {dags}. Problems found before that are still listed."
_NEVER = "Weave has not yet scanned {topic} for {dags}."
_OVERDUE = 'Weave\'s scan of {topic} is overdue for {dags}. Is the "weave" DAG running?'
_STOPPED = "Weave's scan of {topic} for {dags} is from before the scheduler stopped. `weave scan` needs no scheduler."
_CHANGED = "Weave has not scanned {topic} for {dags} since tasks were added."


def build_report(
    *,
    project: str,
    now: datetime,
    task_ids: Mapping[str, Sequence[str]],
    outcomes: Iterable[Outcome],
    families: Iterable[Family],
    overdue_after: timedelta,
    notices: Sequence[str] = (),
    scheduler_stopped_at: datetime | None = None,
    with_gaps: bool = True,
    stand_ins: Mapping[str, str] | None = None,
) -> Report:
    """`task_ids` has the DAGs that the reader may see. Outcomes of any other DAG are left out.

    `stand_ins` has further DAGs, which are only counted: each as the one that it is given with.
    """
    counted_as = {**{dag_id: dag_id for dag_id in task_ids}, **(stand_ins or {})}
    weights, lacks = Counter(counted_as.values()), []
    stored = {(outcome.dag_id, outcome.family): outcome for outcome in outcomes if outcome.dag_id in task_ids}
    by_dag: dict[str, list[Outcome]] = {dag_id: [] for dag_id in task_ids}
    for family in families:
        reasons = Counter[str]()
        for dag_id, tasks in task_ids.items():
            outcome = stored.get((dag_id, family.name))
            if outcome:
                by_dag[dag_id].append(outcome)
            if outcome and outcome.failed:
                reasons[_FAILED] += weights[dag_id]
            if incomplete := _incomplete(family, outcome, tasks, now - overdue_after, scheduler_stopped_at):
                notice, reason = incomplete
                reasons[notice] += weights[dag_id]
                by_dag[dag_id].append(not_judged(family, dag_id, tasks, now, reason))
        lacks += [text.format(topic=family.topic, dags=count(n, "DAG")) for text, n in sorted(reasons.items())]

    findings = sorted((f for found in by_dag.values() for outcome in found for f in outcome.findings), key=_order)
    findings = one_for_each_file(findings)
    dags = {dag_id: tally_of([WHOLE_DAG], found) for dag_id, found in by_dag.items()}
    their_tasks = {dag_id: tally_of(task_ids[dag_id], found) for dag_id, found in by_dag.items()}
    wholes = {dag_id: dags[dag_id] + their_tasks[dag_id] for dag_id in by_dag}
    return Report(
        project=project,
        generated_at=now,
        scanned_at=min((outcome.as_of for outcome in stored.values()), default=None),
        dags=sum((dags[dag_id] * weight for dag_id, weight in weights.items()), Tally()),
        tasks=sum((their_tasks[dag_id] * weight for dag_id, weight in weights.items()), Tally()),
        by_dag={dag_id: wholes[its] for dag_id, its in counted_as.items()},
        problems=sum(finding.answer is Answer.PROBLEM for finding in findings),
        findings=tuple(findings),
        notices=(*notices, *lacks),
        gaps=gaps_in(task_ids, (outcome for found in by_dag.values() for outcome in found)) if with_gaps else (),
        stand_ins=stand_ins or {},
    )


def _incomplete(
    family: Family, outcome: Outcome | None, tasks: Sequence[str], due: datetime, stopped: datetime | None
) -> tuple[str, str] | None:
    """The notice and the reason, where a stored outcome cannot speak for the DAG as it is now."""
    if outcome is None:
        return _NEVER, "no scan has reached it yet"
    if outcome.as_of < due:
        return _OVERDUE, f"its scan is overdue, and the last was on {moment(outcome.as_of)}"
    if stopped and outcome.as_of <= stopped:
        return _STOPPED, f"the scheduler has stopped since its scan of {moment(outcome.as_of)}"
    if family.judges_tasks and not set(tasks) <= set(outcome.task_ids):
        return _CHANGED, f"it has gained tasks since the scan of {moment(outcome.as_of)}"
    return None


def one_for_each_file(findings: list[Finding]) -> list[Finding]:
    """A broken file is stored once for each of its DAGs, so that each reader is told of those they may see."""
    held: dict[tuple[str | None, str], list[Finding]] = {}
    for each in findings:
        if each.rule in FILE_RULES and each.answer is Answer.PROBLEM and not each.dag_id.startswith(FILE_PREFIX):
            held.setdefault((each.about.file, each.text), []).append(each)
    named = {its[0].id: its[0].with_about(dag_ids=tuple(each.dag_id for each in its)) for its in held.values()}
    merged = {each.id for its in held.values() for each in its[1:]}
    return [named.get(each.id, each) for each in findings if each.id not in merged]


def tally_of(subjects: Sequence[str], outcomes: Sequence[Outcome]) -> Tally:
    covered = {subject for outcome in outcomes for subject in outcome.covered}.intersection(subjects)
    unchecked = {subject for outcome in outcomes for subject in outcome.unchecked} & covered
    quiet = {subject for outcome in outcomes for subject in outcome.wrote_nothing}.intersection(subjects) - covered
    by_names = {subject for outcome in outcomes for subject in outcome.by_names} & (covered - unchecked)
    return Tally(len(covered) - len(unchecked), len(unchecked), len(subjects) - len(covered), len(quiet), len(by_names))


def _order(finding: Finding) -> tuple[int, str, str, str, str]:
    return finding.tier, finding.dag_id, finding.task_id or "", finding.rule, finding.text
