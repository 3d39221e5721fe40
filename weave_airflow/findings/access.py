"""Who is asking for findings, and which DAGs they may see and edit."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Annotated

from fastapi import Depends
from sqlalchemy.orm import Session

from weave_airflow.airflow_io.access import User, UserUnlessMetricsSecret, dags_of, may_edit, may_trigger
from weave_airflow.db.sessions import Db
from weave_airflow.db.state import require_migrated
from weave_airflow.findings.reports import Reader
from weave_airflow.model.finding import FILE_PREFIX, Finding
from weave_airflow.model.keys import SCAN_DAG_ID

FINDING_ID = r"^[0-9a-f]{16}$"


def reader_of(user: User, session: Db) -> Reader:
    # The auth manager takes a connection of its own. Holding one while waiting for it could empty the pool.
    may_read = dags_of(user)
    require_migrated(session)
    return Reader(user.get_name(), may_read)


def _editable(user: User, session: Db) -> frozenset[str]:
    editable = frozenset(Reader(None, dags_of(user, to_edit=True)).dag_ids(session))
    session.rollback()  # gives the connection back before the auth manager is asked again
    return editable


def editable_among(user: User, session: Session, found: Iterable[Finding]) -> frozenset[str]:
    """It ends the transaction. Airflow is asked about their DAGs alone, unless one is a file that has none."""
    dag_ids = {each.dag_id for each in found}
    session.rollback()
    return (
        _editable(user, session) if any(each.startswith(FILE_PREFIX) for each in dag_ids) else may_edit(user, dag_ids)
    )


def _may_scan(user: User) -> bool:
    return may_trigger(user, SCAN_DAG_ID)


def _scraper(user: UserUnlessMetricsSecret, session: Db) -> Reader:
    if user:
        return reader_of(user, session)
    require_migrated(session)
    return Reader(None)


# Editable and MayScan come before SignedIn in a route's arguments, for the same reason as in reader_of.
Editable = Annotated[frozenset[str], Depends(_editable)]
MayScan = Annotated[bool, Depends(_may_scan)]
SignedIn = Annotated[Reader, Depends(reader_of)]
Scraper = Annotated[Reader, Depends(_scraper)]
