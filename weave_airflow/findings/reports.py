"""What a reader is shown, and what they have read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from sqlalchemy.orm import Session

from weave_airflow.airflow_io.metadata.dags import list_dag_ids
from weave_airflow.airflow_io.metadata.definitions import read_definitions, task_counts
from weave_airflow.airflow_io.metadata.heartbeats import scheduler_stopped_at, silent_processes
from weave_airflow.airflow_io.versions import version_notice
from weave_airflow.checks.catalogue import FAMILIES, RULE_NOTICES, RULES
from weave_airflow.checks.causes.grouping import Cause, by_cause, causes_first
from weave_airflow.checks.causes.links import Links
from weave_airflow.checks.engine import could_apply
from weave_airflow.checks.rule import DagRule
from weave_airflow.engines.registry import engine_notices
from weave_airflow.findings.report.build import build_report, one_for_each_file
from weave_airflow.findings.report.coverage import Counts, counts_of
from weave_airflow.findings.report.downstream import with_neighbours
from weave_airflow.findings.report.model import Report
from weave_airflow.findings.store import findings, read_state, snoozes, tallies
from weave_airflow.findings.store.links import links_around
from weave_airflow.model.finding import FILE_PREFIX, Finding, Outcome
from weave_airflow.model.verdict import Confidence
from weave_airflow.model.wording import UserError, quoted
from weave_airflow.settings import setting_notices, settings

_DAG_RULES = [rule for rule in RULES.values() if isinstance(rule, DagRule)]


class NotFoundError(UserError):
    """Said alike of what does not exist and of what the reader may not see."""


class RefusedError(UserError):
    """The reader may see it, and may not do this to it."""


@dataclass(frozen=True, slots=True)
class Reader:
    name: str | None
    # None for the command line, whose user holds the whole database.
    may_read: frozenset[str] | None = None

    def dag_ids(self, session: Session) -> list[str]:
        every = list_dag_ids(session, datetime.now(UTC))
        # Nobody knows whose a file is that has never imported, so it is shown to those who may read every DAG.
        if self.may_read is None or (
            self.may_read and all(i in self.may_read or i.startswith(FILE_PREFIX) for i in every)
        ):
            return every
        return [dag_id for dag_id in every if dag_id in self.may_read]


def stored_report(session: Session, reader: Reader, dag_id: str | None = None) -> Report:
    visible = reader.dag_ids(session)
    dag_ids = narrowed(visible, dag_id)
    report = report_of(session, dag_ids)
    # A symptom in one DAG still names its cause in another.
    others = findings.open_problems(session, set(visible).difference(dag_ids)) if dag_id else []
    every, foreign = [*report.findings, *others], {each.id for each in others}
    links = links_around(session, every, visible)
    grouped = causes_first(_completed(session, every, links), links)
    report = replace(report, findings=tuple(each for each in grouped if each.id not in foreign))
    return _folded(report if reader.name is None else report.read_by(read_state.of_user(session, reader.name)))


def report_of(session: Session, dag_ids: Collection[str]) -> Report:
    """With no causes, and nothing folded."""
    return _report(session, dag_ids, findings.load(session, dag_ids), datetime.now(UTC), live=True)


def digest(session: Session, reader: Reader) -> Report:
    return stored_report(session, reader).as_digest()


def report_at(session: Session, outcomes: Sequence[Outcome], at: datetime) -> Report:
    """A report of outcomes that are not stored."""
    report = _report(session, {outcome.dag_id for outcome in outcomes}, outcomes, at)
    graphs = {each.dag_id: each.graph for each in outcomes if each.graph}
    links = Links(
        [(dag_id, use) for dag_id, its in graphs.items() for use in its.uses],
        [(dag_id, flow) for dag_id, its in graphs.items() for flow in its.flows],
    )
    return _folded(replace(report, findings=causes_first([with_neighbours(f, links) for f in report.findings], links)))


def outline(session: Session, dag_ids: Collection[str], *, only_counts: bool = False) -> Report:
    """The tallies and notices, with only those findings that are made or merged as a report is read.

    With `only_counts` it has not even all of those, and is quick though scans are missing or overdue.
    """
    tallied, report = _in_short(session, dag_ids, only_counts=only_counts, with_gaps=False)
    return tallied.added_to(report)


def gap_counts(session: Session, dag_ids: Collection[str]) -> Counts:
    tallied, report = _in_short(session, dag_ids, only_counts=True, with_gaps=True)
    counts = tallied.gap_counts()
    for name, by_dag in counts_of(report.gaps).items():
        counts.setdefault(name, Counter()).update(report.with_those_alike(by_dag))
    return counts


def _in_short(
    session: Session, dag_ids: Collection[str], *, only_counts: bool, with_gaps: bool
) -> tuple[tallies.Tallied, Report]:
    """The DAGs whose stored counts still hold, and a report of the rest."""
    now, stopped = datetime.now(UTC), scheduler_stopped_at(session)
    due, sound = now - settings().overdue_after, set(dag_ids) - findings.with_broken_files(session)
    tallied = tallies.of_fresh(session, sound, max(due, stopped or due))
    rest = sound - tallied.figures.keys() if only_counts else set()
    kinds, firsts = _kinds(session, rest, due, stopped, partial(task_counts, session)), dict[Hashable, str]()
    # Of the DAGs that a report would count alike, the first stands in for the others.
    stand_ins = {
        dag_id: first
        for dag_id, kind in kinds.items()
        if kind is not None and (first := firsts.setdefault((kind, *_rules_for(dag_id)), dag_id)) != dag_id
    }
    others = [dag_id for dag_id in dag_ids if dag_id not in tallied.figures and dag_id not in stand_ins]
    outcomes = findings.load(session, others, only_broken_files=not with_gaps)

    def as_read(ids: Collection[str]) -> dict[str, int]:
        return {dag.dag_id: len(dag.task_ids) for dag in read_definitions(session, ids)}

    # One that has been scanned meanwhile, or whose definition is damaged, does not speak for the others.
    if any(kinds[id_] != kind for id_, kind in _kinds(session, set(stand_ins.values()), due, stopped, as_read).items()):
        return _in_short(session, dag_ids, only_counts=False, with_gaps=with_gaps)
    return tallied, _report(session, others, outcomes, now, live=True, with_gaps=with_gaps, stand_ins=stand_ins)


def _rules_for(dag_id: str) -> list[str]:
    return [rule.id for rule in could_apply(_DAG_RULES, dag_id)]


def _kinds(
    session: Session,
    dag_ids: set[str],
    due: datetime,
    stopped: datetime | None,
    count_tasks: Callable[[Collection[str]], Mapping[str, int]],
) -> dict[str, Hashable]:
    """That of a DAG which no scan has reached is the number of its tasks."""
    if not dag_ids:
        return {}
    kinds = tallies.kinds(session, dag_ids, due, stopped)
    return {**kinds, **count_tasks(dag_ids - kinds.keys())}


def for_reader(session: Session, found: Sequence[Finding], visible: Collection[str]) -> tuple[Finding, ...]:
    """Adds their snoozes, and the visible tasks downstream."""
    return _completed(session, found, links_around(session, found, visible))


def open_causes(session: Session, visible: Collection[str]) -> list[Cause]:
    """Every open problem of these DAGs, also those that `min_confidence` keeps out of lists."""
    problems = one_for_each_file(sorted(findings.open_problems(session, visible), key=lambda each: each.dag_id))
    links = links_around(session, problems, visible)
    return by_cause(_completed(session, problems, links), links)


def _completed(session: Session, found: Sequence[Finding], links: Links) -> tuple[Finding, ...]:
    snoozed = snoozes.active(session, datetime.now(UTC))
    return tuple(
        replace(each, snooze=snoozed[each.snooze_key]) if snoozed and each.snooze_key in snoozed else each
        for each in (with_neighbours(one, links) for one in found)
    )


def narrowed(visible: list[str], dag_id: str | None) -> list[str]:
    if dag_id is not None and dag_id not in visible:
        raise NotFoundError(f'No DAG has the id "{dag_id}".')
    return visible if dag_id is None else [dag_id]


def known_findings(session: Session, reader: Reader, ids: Collection[str]) -> list[Finding]:
    """Resolved ones too: a finding may have cleared since the reader was shown it."""
    visible = set(reader.dag_ids(session))
    known = {id_: finding for id_, finding in findings.by_ids(session, ids).items() if finding.dag_id in visible}
    if unknown := set(ids) - known.keys():
        known |= {finding.id: finding for finding in outline(session, visible).findings if finding.id in unknown}
    if unknown := set(ids) - known.keys():
        raise NotFoundError(f"No finding has the id {quoted(sorted(unknown), 'or')}. Nothing was marked.")
    return list(known.values())


def set_read(session: Session, reader: Reader, ids: Collection[str], *, read: bool) -> None:
    """All or nothing."""
    assert reader.name is not None
    known_findings(session, reader, ids)
    if read:
        read_state.mark(session, reader.name, ids, datetime.now(UTC))
    else:
        read_state.unmark(session, reader.name, ids)


def _report(
    session: Session,
    dag_ids: Collection[str],
    outcomes: Sequence[Outcome],
    now: datetime,
    *,
    live: bool = False,
    with_gaps: bool = True,
    stand_ins: Mapping[str, str] | None = None,
) -> Report:
    config, faults = settings(), [*setting_notices(), *RULE_NOTICES, *engine_notices()]
    task_ids = {outcome.dag_id: outcome.task_ids for outcome in sorted(outcomes, key=lambda outcome: outcome.as_of)}
    never_scanned = [dag_id for dag_id in dag_ids if dag_id not in task_ids]
    task_ids |= {dag.dag_id: dag.task_ids for dag in read_definitions(session, never_scanned)}
    return build_report(
        project=config.project_name,
        now=now,
        task_ids=task_ids,
        outcomes=outcomes,
        families=FAMILIES.values(),
        overdue_after=config.overdue_after,
        notices=[*(silent_processes(session) if live else ()), *faults, *filter(None, [version_notice()])],
        scheduler_stopped_at=scheduler_stopped_at(session) if live else None,
        with_gaps=with_gaps,
        stand_ins=stand_ins,
    )


def _folded(report: Report) -> Report:
    return report.folding_low_confidence() if settings().min_confidence is Confidence.HIGH else report
