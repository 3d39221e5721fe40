"""The problems that someone has called the new normal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import delete, func, or_, select
from sqlalchemy.orm import Session

from weave_airflow.db.bulk import insert_all
from weave_airflow.db.tables import acceptance
from weave_airflow.model.finding import Answer, Finding, Outcome
from weave_airflow.model.verdict import About, Confidence

Key = TypeVar("Key")


@dataclass(frozen=True, slots=True)
class Acceptance:
    # It has no text.
    finding: Finding
    cause_id: str
    by: str
    reason: str
    at: datetime


def put(session: Session, new: Iterable[Acceptance]) -> None:
    rows = [
        {"finding_id": (found := each.finding).id, "cause_id": each.cause_id}
        | {"dag_id": found.dag_id, "task_id": found.task_id, "rule": found.rule}
        | {"evidence": found.with_about(downstream=None, upstream=None).evidence}
        | {"happened_at": found.happened_at, "began_at": found.began_at, "last_seen": found.last_seen}
        | {"user_name": each.by, "reason": each.reason, "accepted_at": each.at}
        for each in new
    ]
    insert_all(session, acceptance, rows)


def of_dags(session: Session, dag_ids: Collection[str]) -> dict[str, list[Acceptance]]:
    """Oldest first."""
    held = defaultdict(list)
    for row in session.execute(select(acceptance).where(acceptance.c.dag_id.in_(dag_ids)).order_by(acceptance.c.id)):
        held[row.dag_id].append(_acceptance(row))
    return held


def stamps(session: Session) -> dict[str, str]:
    """By DAG, something that changes whenever its acceptances do."""
    query = select(acceptance.c.dag_id, func.count(), func.max(acceptance.c.id)).group_by(acceptance.c.dag_id)
    return {row[0]: str(row[1:]) for row in session.execute(query)}


def of_findings(session: Session, ids: Collection[str]) -> list[Acceptance]:
    """Their own, and those of the symptoms that were accepted with them."""
    named = or_(acceptance.c.finding_id.in_(ids), acceptance.c.cause_id.in_(ids))
    return [_acceptance(row) for row in session.execute(select(acceptance).where(named).order_by(acceptance.c.id))]


def remove(session: Session, ids: Collection[str]) -> None:
    session.execute(delete(acceptance).where(acceptance.c.finding_id.in_(ids)))


def left_out_of(session: Session, outcomes: Mapping[Key, Outcome]) -> dict[Key, Outcome]:
    """A scan that read its facts before a problem was accepted still finds it."""
    held = of_dags(session, {each.dag_id for each in outcomes.values()})

    def without(outcome: Outcome) -> Outcome:
        since = {each.finding.id for each in held.get(outcome.dag_id, ()) if each.at >= outcome.as_of}
        return replace(outcome, findings=tuple(f for f in outcome.findings if f.id not in since)) if since else outcome

    return {key: without(outcome) for key, outcome in outcomes.items()}


def _acceptance(row: Any) -> Acceptance:
    subject = (row.finding_id, Answer.PROBLEM, row.rule, row.dag_id, row.task_id, "", Confidence.HIGH)
    times = {name: getattr(row, name) for name in ("last_seen", "happened_at", "began_at")}
    found = Finding(*subject, *About.split(row.evidence), **times)
    return Acceptance(found, row.cause_id, row.user_name, row.reason, row.accepted_at)
