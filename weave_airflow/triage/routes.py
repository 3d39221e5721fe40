"""The public routes that explain and accept a finding, and say whether a tag's DAGs are ready."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, Query

from weave_airflow.airflow_io.access import User, parts_readable
from weave_airflow.airflow_io.metadata.dag_files import find_place
from weave_airflow.db.sessions import Db
from weave_airflow.findings.access import FINDING_ID, Editable, SignedIn
from weave_airflow.findings.listing import one_finding
from weave_airflow.findings.page_routes import Text
from weave_airflow.findings.routes import FindingIds, Reasoned
from weave_airflow.triage import accepting
from weave_airflow.triage.explanation import explain
from weave_airflow.triage.forms import as_document
from weave_airflow.triage.readiness import readiness

router = APIRouter()


@router.get("/explain")
def get_explanation(
    user: User, reader: SignedIn, session: Db, finding_id: Annotated[str, Query(alias="id", pattern=FINDING_ID)]
) -> dict[str, Any]:
    found, is_open = one_finding(session, reader, finding_id)
    place = find_place(session, found.dag_id)
    session.rollback()  # gives the connection back before the auth manager is asked
    parts = parts_readable(user, found.dag_id, place.dag_ids) if place else frozenset()
    return as_document(explain(session, reader, found, is_open, parts))


@router.post("/accept", status_code=204)
def accept(editable: Editable, reader: SignedIn, session: Db, body: Reasoned) -> None:
    accepting.accept(session, reader, editable, body.ids, body.reason)


@router.post("/unaccept", status_code=204)
def unaccept(editable: Editable, reader: SignedIn, session: Db, body: FindingIds) -> None:
    accepting.undo(session, reader, editable, body.ids)


@router.get("/ready")
def ready(reader: SignedIn, session: Db, tag: Annotated[Text, Query()]) -> dict[str, Any]:
    return readiness(session, reader, tag).as_document()
