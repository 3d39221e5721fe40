"""Each DAG's parses, as the text that a scan left. Losing them costs only time."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from weave_airflow.db.bulk import insert_all
from weave_airflow.db.state import take_turn
from weave_airflow.db.tables import parse


def load(session: Session, dag_ids: Collection[str]) -> dict[str, str]:
    return {row.dag_id: row.parsed for row in session.execute(select(parse).where(parse.c.dag_id.in_(dag_ids)))}


def save(session: Session, parsed: Mapping[str, str]) -> None:
    """The caller commits."""
    if parsed:
        take_turn(session)
        session.execute(delete(parse).where(parse.c.dag_id.in_(parsed)))
        insert_all(session, parse, [{"dag_id": dag_id, "parsed": text} for dag_id, text in parsed.items()])
