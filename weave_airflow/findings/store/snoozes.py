"""Problems that the whole team has put aside for a while, by their snooze key."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from weave_airflow.db.state import take_turn
from weave_airflow.db.tables import finding, snooze
from weave_airflow.model.finding import Answer, Finding, Outcome, Snooze


def active(session: Session, now: datetime) -> dict[str, Snooze]:
    rows = session.execute(select(snooze).where(snooze.c.until > now))
    return {row.snooze_key: Snooze(row.user_name, row.reason, row.until) for row in rows}


def put(session: Session, found: Collection[Finding], new: Snooze) -> None:
    take_turn(session)
    lift(session, found)
    for snooze_key, each in {each.snooze_key: each for each in found}.items():
        family = select(finding.c.family).where(finding.c.id == each.id).scalar_subquery()
        about = {
            "snooze_key": snooze_key,
            "dag_id": each.dag_id,
            "task_id": each.task_id,
            "family": family,
            "rule": each.rule,
        }
        session.execute(insert(snooze).values(**about, user_name=new.by, reason=new.reason, until=new.until))


def lift(session: Session, found: Collection[Finding]) -> None:
    session.execute(delete(snooze).where(snooze.c.snooze_key.in_({each.snooze_key for each in found})))


def end_those_past(session: Session, outcomes: Collection[Outcome]) -> None:
    """A problem that has cleared or changed is news if it returns. One that could not be judged has not cleared."""
    held = session.execute(select(snooze).where(snooze.c.dag_id.in_({new.dag_id for new in outcomes}))).all()
    if not held:
        return
    said = [each for new in outcomes for each in new.findings]
    standing = {each.snooze_key for each in said if each.answer is Answer.PROBLEM}
    unjudged = {(each.rule, each.dag_id, each.task_id) for each in said if each.answer is Answer.UNCHECKED}
    interrupted = {(each.rule, each.dag_id) for each in said if each.interrupted and each.task_id is None}
    judged = {(new.dag_id, new.family) for new in outcomes if not new.failed}
    past = [
        row.snooze_key
        for row in held
        if (row.dag_id, row.family) in judged and row.snooze_key not in standing
        if (row.rule, row.dag_id, row.task_id) not in unjudged and (row.rule, row.dag_id) not in interrupted
    ]
    session.execute(delete(snooze).where(snooze.c.snooze_key.in_(past)))
