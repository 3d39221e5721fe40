"""Messages that wait for users, and the run ends that have had theirs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from itertools import islice

from sqlalchemy import delete, or_, select
from sqlalchemy.orm import Session

from weave_airflow.db.bulk import insert_all
from weave_airflow.db.tables import message, run_end

MOST_SHOWN = 50


def leave(session: Session, messages: Sequence[Message]) -> None:
    rows = [
        {
            "user_name": new.user,
            "kind": new.kind.value,
            "dag_id": new.dag_id,
            "run_id": new.run_id,
            "finding_ids": list(new.finding_ids),
            "created_at": new.created_at,
        }
        for new in messages
    ]
    insert_all(session, message, rows)


def leave_digest(session: Session, user: str, now: datetime) -> None:
    """It takes the place of one that is still waiting, which would say the same."""
    session.execute(delete(message).where(message.c.user_name == user, message.c.kind == MessageKind.DIGEST.value))
    leave(session, [Message(user, MessageKind.DIGEST, now)])


def has_any(session: Session, user: str) -> bool:
    return session.scalar(select(message.c.id).where(message.c.user_name == user).limit(1)) is not None


def waiting(session: Session, user: str, dag_ids: Collection[str], read: Set[str]) -> list[Message]:
    """Newest first, passing over those whose findings have all been read."""
    visible = or_(message.c.dag_id.is_(None), message.c.dag_id.in_(dag_ids))
    rows = session.execute(select(message).where(message.c.user_name == user, visible).order_by(message.c.id.desc()))
    with rows:
        unread = (row for row in rows if not row.finding_ids or not read >= set(row.finding_ids))
        return [
            Message(user, MessageKind(row.kind), row.created_at, row.dag_id, row.run_id, tuple(row.finding_ids), row.id)
            for row in islice(unread, MOST_SHOWN)
        ]


def dismiss(session: Session, user: str, ids: Collection[int]) -> None:
    session.execute(delete(message).where(message.c.user_name == user, message.c.id.in_(ids)))


def evaluated(session: Session, run_end_ids: Collection[str]) -> set[str]:
    return set(session.scalars(select(run_end.c.id).where(run_end.c.id.in_(run_end_ids))))


def record_evaluated(session: Session, ended_at: Mapping[str, datetime]) -> None:
    insert_all(session, run_end, [{"id": id_, "ended_at": moment} for id_, moment in ended_at.items()])


class MessageKind(StrEnum):
    RUN_END = "run_end"
    DIGEST = "digest"


@dataclass(frozen=True, slots=True)
class Message:
    user: str
    kind: MessageKind
    created_at: datetime
    dag_id: str | None = None
    run_id: str | None = None
    finding_ids: tuple[str, ...] = ()
    id: int | None = None
