"""Each DAG's counts of what is checked, kept beside its outcomes."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import case, delete, false, func, select
from sqlalchemy.orm import Session

from weave_airflow.airflow_io.storage import among
from weave_airflow.checks.catalogue import FAMILIES
from weave_airflow.db.bulk import insert_all
from weave_airflow.db.tables import outcome, tally
from weave_airflow.findings.report.build import tally_of
from weave_airflow.findings.report.coverage import Counts, gaps_in
from weave_airflow.findings.report.model import Report, Tally
from weave_airflow.model.finding import WHOLE_DAG, Outcome


@dataclass(frozen=True, slots=True)
class Tallied:
    """DAGs of which a report has nothing to say but their counts."""

    figures: dict[str, str]
    oldest: datetime | None

    def added_to(self, report: Report) -> Report:
        dags, tasks, alike = report.dags, report.tasks, Counter(self.figures.values())
        for figures, number in alike.items():
            own, its_tasks = (Tally(*part) * number for part in json.loads(figures)[0])
            dags, tasks = dags + own, tasks + its_tasks
        whole = cache(lambda figures: Tally(*map(sum, zip(*json.loads(figures)[0], strict=True))))
        by_dag = {**report.by_dag, **{dag_id: whole(figures) for dag_id, figures in self.figures.items()}}
        oldest = min(filter(None, (report.scanned_at, self.oldest)), default=None)
        return replace(report, dags=dags, tasks=tasks, by_dag=by_dag, scanned_at=oldest)

    def gap_counts(self) -> Counts:
        found: Counts = defaultdict(Counter)
        by_reason = cache(lambda figures: json.loads(figures)[1])
        for dag_id, figures in self.figures.items():
            for name, numbers in by_reason(figures).items():
                found[name][dag_id] = sum(numbers)
        return found


def save(session: Session, outcomes: Iterable[Outcome]) -> None:
    """Takes all the outcomes of some DAGs."""
    by_dag: dict[str, list[Outcome]] = defaultdict(list)
    for each in outcomes:
        by_dag[each.dag_id].append(each)
    session.execute(delete(tally).where(tally.c.dag_id.in_(by_dag)))
    rows = [
        {"dag_id": dag_id, "figures": _figures(its)}
        for dag_id, its in by_dag.items()
        if len({frozenset(each.task_ids) for each in its}) == 1
    ]
    insert_all(session, tally, rows)


def _figures(outcomes: Sequence[Outcome]) -> str:
    """The tallies, and the gaps by their obstacles' names. Each is of the DAG itself and then of its tasks."""
    dag_id, task_ids = outcomes[0].dag_id, outcomes[0].task_ids
    gaps = {
        gap.obstacle.name: (own := sum(each.task_id is None for each in gap.subjects), gap.count - own)
        for gap in gaps_in({dag_id: task_ids}, outcomes)
    }
    return json.dumps([[astuple(tally_of(each, outcomes)) for each in ([WHOLE_DAG], task_ids)], gaps])


def of_fresh(session: Session, dag_ids: Collection[str], since: datetime) -> Tallied:
    """Of those that every family has judged after that time."""
    is_whole = func.count(case((outcome.c.family.in_(FAMILIES) & ~outcome.c.failed, 1))) == len(FAMILIES)
    dates = select(outcome.c.dag_id, func.min(outcome.c.as_of).label("oldest")).where(among(outcome.c.dag_id, dag_ids))
    fresh = dates.group_by(outcome.c.dag_id).having(is_whole, func.count() == len(FAMILIES)).subquery()
    query = select(tally.c.dag_id, tally.c.figures).join(fresh, fresh.c.dag_id == tally.c.dag_id)
    rows = session.connection().execute(query.where(fresh.c.oldest > since).order_by(fresh.c.oldest)).all()
    wanted = set(dag_ids)
    figures = {dag_id: its for dag_id, its in rows if dag_id in wanted}
    oldest = select(func.min(outcome.c.as_of)).where(outcome.c.dag_id.in_(list(figures)[:1]))
    return Tallied(figures, session.scalar(oldest))


def kinds(session: Session, dag_ids: Collection[str], due: datetime, stopped: datetime | None) -> dict[str, Hashable]:
    """By DAG, oldest first, all that a report's counts of it depend on. None where that takes reading its outcomes."""
    is_early = outcome.c.as_of <= stopped if stopped else false()
    standing = case((outcome.c.as_of < due, 1), (is_early, 2), else_=0)
    query = select(outcome.c.dag_id, tally.c.figures, outcome.c.family, outcome.c.failed, standing)
    query = query.outerjoin(tally, tally.c.dag_id == outcome.c.dag_id).where(among(outcome.c.dag_id, dag_ids))
    found, wanted = defaultdict[str, list[Any]](list), set(dag_ids)
    for row in session.connection().execute(query.order_by(outcome.c.as_of)).all():
        found[row[0]].append(row[1:])
    return {
        dag_id: frozenset(its) if its[0][0] and all(each[1] in FAMILIES for each in its) else None
        for dag_id, its in found.items()
        if dag_id in wanted
    }
