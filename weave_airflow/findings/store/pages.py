"""Counts and pages of open findings, whose cost does not follow how many are stored."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import ColumnElement, and_, case, func, or_, select
from sqlalchemy.orm import Session

from weave_airflow.airflow_io.storage import among
from weave_airflow.checks.catalogue import RULES
from weave_airflow.checks.causes.grouping import urgency
from weave_airflow.db.tables import finding, read_mark
from weave_airflow.findings.store import read_state
from weave_airflow.findings.store.findings import IS_BROKEN_FILE
from weave_airflow.findings.store.rows import DATED, as_finding, findings_in, others_in
from weave_airflow.model.finding import Finding, Tier


@dataclass(frozen=True, slots=True)
class FindingFilter:
    dag_ids: Collection[str]
    tiers: Collection[Tier]
    rules: Collection[str] | None = None
    unread_by: str | None = None
    # Each word, with the rules whose title holds it. All must be found.
    words: tuple[tuple[str, Collection[str]], ...] = ()
    # These count as having the words.
    also: Collection[str] = ()


def count(session: Session, wanted: FindingFilter) -> Counter[Tier]:
    found = Counter[Tier]()
    for (_, tier), number in problems_by_dag(session, wanted.dag_ids, *_passing_in_any_dag(wanted)).items():
        found[tier] += number
    if Tier.UNCHECKED in wanted.tiers:
        found[Tier.UNCHECKED] = _Unchecked(session, wanted).by_dag().total()
    return +found


def page(session: Session, wanted: FindingFilter, offset: int, limit: int) -> list[Finding]:
    """Of one tier."""
    if Tier.UNCHECKED in wanted.tiers:
        return _Unchecked(session, wanted).page(offset, limit)
    urgent = case({rule_id: urgency(rule_id) for rule_id in RULES}, value=finding.c.rule, else_=urgency(""))
    order = (urgent, finding.c.dag_id, func.coalesce(finding.c.task_id, ""), finding.c.rule, finding.c.id)
    passing = select(finding).where(finding.c.dag_id.in_(wanted.dag_ids), *_passing_in_any_dag(wanted))
    rows = session.execute(passing.order_by(*order).offset(offset).limit(limit))
    return [as_finding(row) for row in rows]


class _Unchecked:
    """A row stands for several, of which only some may have been read, or have a word in their task's id."""

    def __init__(self, session: Session, wanted: FindingFilter) -> None:
        self._session, self._wanted = session, wanted
        self._read = read_state.of_user(session, wanted.unread_by) if wanted.unread_by is not None else frozenset()
        self._dag_ids, its = set(wanted.dag_ids), replace(wanted, tiers=(Tier.UNCHECKED,), unread_by=None)
        self._rows = [among(finding.c.dag_id, self._dag_ids), *_passing_in_any_dag(its)]

    def by_dag(self) -> Counter[str]:
        if not (self._read or self._wanted.words):
            sums = select(finding.c.dag_id, func.sum(func.coalesce(finding.c.subjects, 1))).where(*self._rows)
            rows = self._session.connection().execute(sums.group_by(finding.c.dag_id)).all()
            return Counter({dag_id: int(n) for dag_id, n in rows if dag_id in self._dag_ids})
        columns = (finding.c.id, finding.c.dag_id, finding.c.task_id, finding.c.rule, finding.c.text, finding.c.others)
        return Counter(
            row.dag_id
            for row in self._session.execute(select(*columns).where(*self._rows))
            if row.dag_id in self._dag_ids
            for task_id, id_ in ((row.task_id, row.id), *others_in(row.others))
            if self._passes(row, task_id, id_)
        )

    def page(self, offset: int, limit: int) -> list[Finding]:
        """They stay together by subject."""
        dag_ids, start = dags_on_page(self.by_dag(), offset, limit)
        rows = self._session.execute(select(*DATED).where(*self._rows, finding.c.dag_id.in_(dag_ids)))
        found = [each for row in rows for each in findings_in(row) if self._passes(row, each.task_id, each.id)]
        found.sort(key=lambda each: (each.dag_id, each.task_id or "", each.rule, each.id))
        return found[start:][:limit]

    def _passes(self, row: Any, task_id: str | None, id_: str) -> bool:
        if id_ in self._read or not self._wanted.words:
            return id_ not in self._read
        said = f"{row.dag_id} {task_id or ''} {row.rule} {row.text}".lower()
        return all(word == id_ or row.rule in titled or word in said for word, titled in self._wanted.words)


def dags_on_page(numbers: Counter[str], offset: int, limit: int) -> tuple[list[str], int]:
    """For a list in the order of DAGs, with that many of each: the page's DAGs, and where it starts among theirs."""
    dag_ids, passed, skipped = [], 0, 0
    for dag_id, number in sorted((+numbers).items()):
        if passed + number <= offset:
            skipped += number
        elif passed < offset + limit:
            dag_ids.append(dag_id)
        passed += number
    return dag_ids, offset - skipped


def problems_by_dag(
    session: Session, dag_ids: Collection[str], *tests: ColumnElement[bool]
) -> Counter[tuple[str, Tier]]:
    by, wanted = (finding.c.dag_id, finding.c.tier), set(dag_ids)
    query = select(*by, func.count()).where(finding.c.tier < Tier.UNCHECKED, among(finding.c.dag_id, wanted), *tests)
    rows = session.execute(query.group_by(*by))
    return Counter({(dag_id, Tier(tier)): number for dag_id, tier, number in rows if dag_id in wanted})


def _passing_in_any_dag(wanted: FindingFilter) -> list[ColumnElement[bool]]:
    """Broken files are left out: they are merged for each reader as the report is built."""
    tests = [finding.c.tier.in_(wanted.tiers), ~IS_BROKEN_FILE]
    if wanted.rules is not None:
        tests.append(finding.c.rule.in_(wanted.rules))
    if wanted.unread_by is not None:
        mark = select(read_mark).where(
            read_mark.c.user_name == wanted.unread_by, read_mark.c.finding_id == finding.c.id
        )
        tests.append(~mark.exists())
    columns = (finding.c.dag_id, finding.c.task_id, finding.c.rule, finding.c.text, finding.c.others)
    has_words = [
        or_(finding.c.id == word, finding.c.rule.in_(titled), *(c.icontains(word, autoescape=True) for c in columns))
        for word, titled in wanted.words
    ]
    return [*tests, or_(finding.c.id.in_(wanted.also), and_(*has_words))] if has_words else tests
