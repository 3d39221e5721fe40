"""Which findings each user has read."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from weave_airflow.db.state import take_turn
from weave_airflow.db.tables import read_mark


def of_user(session: Session, user: str, among: Collection[str] | None = None) -> frozenset[str]:
    marked = select(read_mark.c.finding_id).where(read_mark.c.user_name == user)
    return frozenset(session.scalars(marked if among is None else marked.where(read_mark.c.finding_id.in_(among))))


def mark(session: Session, user: str, ids: Collection[str], now: datetime) -> None:
    take_turn(session)
    if new := set(ids) - of_user(session, user, ids):
        session.execute(insert(read_mark), [{"user_name": user, "finding_id": id_, "read_at": now} for id_ in new])


def unmark(session: Session, user: str, ids: Collection[str]) -> None:
    session.execute(delete(read_mark).where(read_mark.c.user_name == user, read_mark.c.finding_id.in_(ids)))
