"""A route's session."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from fastapi import Depends
from sqlalchemy.orm import Session

from weave_airflow.airflow_io.storage import create_session


def _session() -> Iterator[Session]:
    """A route commits its own writes. Left until here, they would hold SQLite's one write lock while they wait for the
    event loop, in which Airflow's audit entry waits for that lock."""
    with create_session(scoped=False) as session:
        yield session
        session.rollback()


# Function scope gives the connection back before the answer is sent.
Db = Annotated[Session, Depends(_session, scope="function")]
