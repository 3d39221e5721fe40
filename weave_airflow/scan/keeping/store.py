"""The metadata database's side of it: each DAG's stamps, and what earlier scans have worked out."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import asdict
from datetime import datetime

from pydantic import TypeAdapter
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from weave_airflow.airflow_io.metadata.assets import read_awaited
from weave_airflow.airflow_io.metadata.stamps import definition_stamps, due_stamps, history_stamps
from weave_airflow.checks.data import DATA
from weave_airflow.db.bulk import insert_all
from weave_airflow.db.state import take_turn
from weave_airflow.db.tables import known, state
from weave_airflow.findings.store import acceptances, findings
from weave_airflow.graph import store as graph_store
from weave_airflow.measure.history import measurement_stamps, observed_stamps, take_in
from weave_airflow.model.across.index import FileSearch
from weave_airflow.model.finding import fingerprint
from weave_airflow.parts import in_parts
from weave_airflow.scan.keeping.version import own_version
from weave_airflow.scan.protocol import KnownPage, Learnt, Sought, Stamps, Survey

_PAGE_SIZE = 2000
_FILES = TypeAdapter(FileSearch)


def survey(session: Session, dag_ids: Collection[str], now: datetime) -> Survey:
    """It must come before the facts are read: a stamp that is too old only has a DAG judged again. It commits."""
    take_in(session, dag_ids)
    version, held = own_version(), findings.fingerprints(session, dag_ids, now)
    history = (
        history_stamps(session, dag_ids, now),
        measurement_stamps(session, dag_ids),
        findings.fault_stamps(session, dag_ids, DATA.name),
    )
    observed, accepted = observed_stamps(session, dag_ids), acceptances.stamps(session)
    due, awaited = due_stamps(session, dag_ids, now), read_awaited(session, dag_ids, now)
    dags = {
        dag_id: Stamps(
            fingerprint(version, definition),
            observed.get(dag_id, ""),
            accepted.get(dag_id, ""),
            fingerprint(*(each.get(dag_id) for each in history)),
            fingerprint(due.get(dag_id), awaited.get(dag_id)),
            version_at,
            held.get(dag_id, {}),
        )
        for dag_id, (definition, version_at) in definition_stamps(session, dag_ids).items()
    }
    files, lost = session.scalar(select(state.c.file_search)), graph_store.former_writers(session, now)
    session.commit()
    return Survey(now, dags, lost, _FILES.validate_json(files or "{}"))


def known_page(session: Session, after: str) -> KnownPage:
    query = select(known.c.dag_id, known.c.known).where(known.c.dag_id > after).order_by(known.c.dag_id)
    rows = session.execute(query.limit(_PAGE_SIZE)).all()
    return KnownPage({row.dag_id: row.known for row in rows}, rows[-1].dag_id if len(rows) == _PAGE_SIZE else None)


def known_part(session: Session, sought: Sought) -> KnownPage:
    """The choosing is done here, since a DAG's id that a task points at may be any text."""
    rows = session.execute(select(known.c.dag_id, known.c.kind, known.c.table_ids)).all()
    dag_ids = {
        dag_id
        for dag_id, _, table_ids in rows
        if dag_id in sought.dag_ids or not sought.table_ids.isdisjoint((table_ids or "").split())
    }
    if sought.with_one_of_each_kind:
        dag_ids.update({kind: dag_id for dag_id, kind, _ in rows}.values())
    queries = (select(known.c.dag_id, known.c.known).where(known.c.dag_id.in_(part)) for part in in_parts(dag_ids))
    return KnownPage({dag_id: text for query in queries for dag_id, text in session.execute(query)})


def save(session: Session, learnt: Learnt) -> None:
    """The caller commits."""
    take_turn(session)
    session.execute(delete(known).where(known.c.dag_id.in_(learnt.dags)))
    insert_all(session, known, [{"dag_id": dag_id, **asdict(row)} for dag_id, row in learnt.dags.items()])
    if learnt.files:
        session.execute(update(state).values(file_search=_FILES.dump_json(learnt.files).decode()))
