"""Problems that the whole team has put aside for a while, by their gist."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from weave_airflow.model.finding import Finding, Snooze
from weave_airflow.store.state import take_turn
from weave_airflow.store.tables import snooze


def active(session: Session, now: datetime) -> dict[str, Snooze]:
    rows = session.execute(select(snooze).where(snooze.c.until > now))
    return {row.gist: Snooze(row.user_name, row.reason, row.until) for row in rows}


def put(session: Session, found: Collection[Finding], new: Snooze) -> None:
    take_turn(session)
    lift(session, found)
    for gist, each in {each.gist: each for each in found}.items():
        about = {"gist": gist, "dag_id": each.dag_id, "task_id": each.task_id, "rule": each.rule}
        session.execute(insert(snooze).values(**about, user_name=new.by, reason=new.reason, until=new.until))


def lift(session: Session, found: Collection[Finding]) -> None:
    session.execute(delete(snooze).where(snooze.c.gist.in_({each.gist for each in found})))
