"""The report a page at a time. Stored findings are counted and paged by the database, and never all read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from pydantic import BaseModel
from sqlalchemy.orm import Session

from weave_airflow.airflow_io.metadata.dags import descriptions_of, owners_of, tags_of
from weave_airflow.checks.catalogue import FAMILIES, FILE_RULES, RULES
from weave_airflow.checks.causes.grouping import Cause, flattened
from weave_airflow.findings.report.coverage import Gap, first_of
from weave_airflow.findings.report.model import Report, Tally
from weave_airflow.findings.report.sentences import sentence, title
from weave_airflow.findings.reports import (
    NotFoundError,
    Reader,
    for_reader,
    gap_counts,
    narrowed,
    open_causes,
    outline,
    report_of,
)
from weave_airflow.findings.store import findings, pages, read_state
from weave_airflow.findings.store.pages import FindingFilter
from weave_airflow.model.finding import Answer, Finding, Tier
from weave_airflow.model.verdict import Confidence
from weave_airflow.settings import settings

# A query takes only so many values.
_MOST_FOUND = 5000


class Query(BaseModel, frozen=True):
    search: str = ""
    answer: Answer | None = None
    family: str | None = None
    rule: str | None = None
    dag_id: str | None = None
    tag: str | None = None
    unread: bool = False
    mine: bool = False
    # It reads every problem, to put the causes first.
    by_cause: bool = False


@dataclass(frozen=True, slots=True)
class FindingPage:
    total: int
    findings: tuple[Finding, ...]
    read: frozenset[str]


@dataclass(frozen=True, slots=True)
class DagRow:
    dag_id: str
    tally: Tally
    high: int
    low: int
    tags: tuple[str, ...]
    description: str | None = None


def summary(session: Session, dag_ids: Collection[str]) -> Report:
    """A report that counts every problem, and lists none."""
    report = outline(session, dag_ids, only_counts=True)
    stored = pages.count(session, FindingFilter(dag_ids, (Tier.HIGH, Tier.LOW)))
    folded = 0 if Tier.LOW in _listed_tiers() else stored[Tier.LOW]
    return replace(report, problems=report.problems + stored.total(), folded=folded, findings=())


def dag_page(session: Session, reader: Reader, query: Query, offset: int, limit: int) -> tuple[int, list[DagRow]]:
    """Worst first."""
    chosen = _chosen(session, reader.dag_ids(session), query, reader.name)
    dag_ids = [dag_id for dag_id in chosen if query.search.strip().lower() in dag_id.lower()]
    problems, tags = pages.problems_by_dag(session, dag_ids), tags_of(session, dag_ids)
    rows = [
        DagRow(dag_id, tally, problems[dag_id, Tier.HIGH], problems[dag_id, Tier.LOW], tuple(tags[dag_id]))
        for dag_id, tally in outline(session, dag_ids, only_counts=True).by_dag.items()
    ]
    rows.sort(key=lambda row: (-row.high, -row.low, not row.tally.unchecked, row.dag_id))
    shown = rows[offset : offset + limit]
    descriptions = descriptions_of(session, [row.dag_id for row in shown])
    return len(rows), [replace(row, description=descriptions.get(row.dag_id)) for row in shown]


def finding_page(session: Session, reader: Reader, query: Query, offset: int, limit: int) -> FindingPage:
    """Within each tier, what is made as the report is read comes before what is stored."""
    assert reader.name is not None
    visible = reader.dag_ids(session)
    wanted = _filter(_chosen(session, visible, query, reader.name), query, reader.name)
    if wanted.words:
        problems = for_reader(session, findings.open_problems(session, wanted.dag_ids), visible)
        wanted = replace(wanted, also=[each.id for each in problems if _is_found(each, query.search)][:_MOST_FOUND])
    left_out = read_state.of_user(session, reader.name) if query.unread else frozenset()
    # A word or a read mark tells apart the findings of DAGs that are otherwise alike.
    only_counts = Tier.UNCHECKED not in wanted.tiers or not (wanted.words or left_out)
    report = outline(session, wanted.dag_ids, only_counts=only_counts)
    made = list(report.findings)
    stored = pages.count(session, wanted)
    if query.by_cause:
        dag_ids = set(wanted.dag_ids)
        problems = tuple(each for each in flattened(open_causes(session, visible)) if each.dag_id in dag_ids)
        made = [*problems, *(finding for finding in made if finding.answer is Answer.UNCHECKED)]
        stored = Counter({Tier.UNCHECKED: stored[Tier.UNCHECKED]})

    def passing(found: Iterable[Finding], tier: Tier) -> list[Finding]:
        return [each for each in found if each.tier is tier and each.id not in left_out and _passes(each, wanted)]

    shown, total = list[Finding](), stored.total()
    for tier in sorted(wanted.tiers):
        its = passing(made, tier)
        number, start = len(its), offset
        if tier is Tier.UNCHECKED and report.stand_ins:
            by_dag = report.with_those_alike(Counter(each.dag_id for each in its))
            on_page, start = pages.dags_on_page(by_dag, offset, limit - len(shown))
            number, its = by_dag.total(), passing(outline(session, on_page).findings, tier)
        shown += its[start : start + limit - len(shown)]
        offset, total = max(offset - number, 0), total + number
        if offset < stored[tier] and len(shown) < limit:
            shown += pages.page(session, replace(wanted, tiers=(tier,)), offset, limit - len(shown))
        offset = max(offset - stored[tier], 0)
    read = read_state.of_user(session, reader.name, among=[finding.id for finding in shown])
    return FindingPage(total, for_reader(session, shown, visible), read)


def cause_list(session: Session, reader: Reader, query: Query) -> list[Cause]:
    """A cause is listed if it or one of its symptoms passes the filters."""
    visible, tiers = reader.dag_ids(session), _listed_tiers()
    chosen = set(_chosen(session, visible, query, reader.name))
    causes = (
        Cause(cause.finding, tuple(each for each in cause.symptoms if each.tier in tiers))
        for cause in open_causes(session, visible)
        if cause.finding.tier in tiers
    )
    return [
        cause
        for cause in causes
        if any(each.dag_id in chosen and _is_found(each, query.search) for each in cause.problems)
    ]


def gap_list(session: Session, reader: Reader, query: Query, limit: int) -> tuple[Gap, ...]:
    """Each lists up to `limit` subjects, and only their DAGs are read."""
    counts = gap_counts(session, _chosen(session, reader.dag_ids(session), query, reader.name))
    listed = {dag_id for by_dag in counts.values() for dag_id in pages.dags_on_page(by_dag, 0, limit)[0]}
    for by_dag in counts.values():
        for dag_id in listed:
            del by_dag[dag_id]
    return first_of(report_of(session, listed).gaps, counts, limit)


def _is_found(finding: Finding, search: str) -> bool:
    """By whatever a toast, an alert or a report says of it."""
    if not (words := search.lower().split()):
        return True
    around = (*(finding.about.downstream or ()), *(finding.about.upstream or ()))
    text = " ".join([f"[{finding.id}]", finding.rule, title(finding.rule), sentence(finding), *map("/".join, around)])
    return all(word in text.lower() for word in words) or sentence(finding.with_about(downstream=None)) in search


def one_finding(session: Session, reader: Reader, finding_id: str) -> tuple[Finding, bool]:
    """Also says whether it is still open: a shared link may outlive it."""
    visible = reader.dag_ids(session)
    stored = findings.by_ids(session, [finding_id]).get(finding_id)
    if stored is None or stored.rule in FILE_RULES:
        for made in outline(session, visible).findings:
            if made.id == finding_id:
                return for_reader(session, [made], visible)[0], True
    if stored is None or stored.dag_id not in visible:
        raise NotFoundError(f'No finding has the id "{finding_id}".')
    return for_reader(session, [stored], visible)[0], findings.is_open(session, finding_id)


def _listed_tiers() -> list[Tier]:
    return [tier for tier in Tier if tier is not Tier.LOW or settings().min_confidence is Confidence.LOW]


def _chosen(session: Session, visible: list[str], query: Query, user: str | None) -> list[str]:
    dag_ids = narrowed(visible, query.dag_id)
    if query.mine:
        owners = owners_of(session, dag_ids)
        dag_ids = [id_ for id_ in dag_ids if (user or "").casefold() in map(str.casefold, owners.get(id_, ()))]
    if query.tag is None:
        return dag_ids
    return [dag_id for dag_id, tags in tags_of(session, dag_ids).items() if query.tag in tags]


def _filter(dag_ids: list[str], query: Query, user: str) -> FindingFilter:
    rules = None if query.family is None else {rule.id for rule in FAMILIES[query.family].rules}
    if query.rule is not None:
        rules = {query.rule} if rules is None else rules & {query.rule}
    tiers = [tier for tier in _listed_tiers() if query.answer in (None, tier.answer)]
    words = tuple((word, [id_ for id_ in RULES if word in title(id_).lower()]) for word in query.search.lower().split())
    return FindingFilter(dag_ids, tiers, rules, user if query.unread else None, words)


def _passes(finding: Finding, wanted: FindingFilter) -> bool:
    if finding.tier not in wanted.tiers or (wanted.rules is not None and finding.rule not in wanted.rules):
        return False
    said = (
        finding.id,
        finding.dag_id,
        finding.task_id or "",
        finding.rule,
        finding.text,
        *(finding.about.dag_ids or ()),
    )
    text = " ".join((*said, finding.about.file or "")).lower()
    return finding.id in wanted.also or all(word in text or finding.rule in titled for word, titled in wanted.words)
