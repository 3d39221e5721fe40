"""Who is asking for findings, and which DAGs they may see and edit."""

from __future__ import annotations

from typing import Annotated

from fastapi import Depends

from weave_airflow.airflow_io.access import User, UserUnlessMetricsSecret, dags_of, may_trigger
from weave_airflow.db.sessions import Db
from weave_airflow.db.state import require_migrated
from weave_airflow.findings.reports import Reader
from weave_airflow.model.keys import SCAN_DAG_ID

FINDING_ID = r"^[0-9a-f]{16}$"


def _reader(user: User, session: Db) -> Reader:
    # The auth manager takes a connection of its own. Holding one while waiting for it could empty the pool.
    may_read = dags_of(user)
    require_migrated(session)
    return Reader(user.get_name(), may_read)


def _editable(user: User, session: Db) -> frozenset[str]:
    editable = frozenset(Reader(None, dags_of(user, to_edit=True)).dag_ids(session))
    session.rollback()  # gives the connection back before the auth manager is asked again
    return editable


def _may_scan(user: User) -> bool:
    return may_trigger(user, SCAN_DAG_ID)


def _scraper(user: UserUnlessMetricsSecret, session: Db) -> Reader:
    if user:
        return _reader(user, session)
    require_migrated(session)
    return Reader(None)


# Editable and MayScan come before SignedIn in a route's arguments, for the same reason as in _reader.
Editable = Annotated[frozenset[str], Depends(_editable)]
MayScan = Annotated[bool, Depends(_may_scan)]
SignedIn = Annotated[Reader, Depends(_reader)]
Scraper = Annotated[Reader, Depends(_scraper)]
