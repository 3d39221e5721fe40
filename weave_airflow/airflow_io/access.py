"""The ways in: a signed-in user, a running task of Weave's, the callback's secret and the metrics secret."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator
from typing import Annotated
from uuid import UUID

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.base_user import BaseUser
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep, bearer_scheme, get_user
from airflow.models.dag import DagModel
from airflow.models.taskinstance import TaskInstance
from airflow.models.variable import Variable
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from fastapi import Depends, Header, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials
from sqlalchemy import select
from sqlalchemy.orm import Session

from weave_airflow.db.state import require_migrated, take_turn
from weave_airflow.findings.reports import Reader
from weave_airflow.model.keys import (
    NONCE_HEADER,
    SCAN_DAG_ID,
    SECRET_HEADER,
    SECRET_VARIABLE,
    TASK_HEADER,
    handshake_key,
)

FINDING_ID = r"^[0-9a-f]{16}$"
METRICS_VARIABLE = "weave_metrics_secret"
_INSTANCE = ("dag_id", "run_id", "task_id", "map_index")


def _session() -> Iterator[Session]:
    """A route commits its own writes. Left until here, they would hold SQLite's one write lock while they wait for the
    event loop, in which Airflow's audit entry waits for that lock."""
    with create_session(scoped=False) as session:
        yield session
        session.rollback()


# Function scope gives the connection back before the answer is sent.
Db = Annotated[Session, Depends(_session, scope="function")]


def _reader(user: GetUserDep, session: Db) -> Reader:
    # The auth manager takes a connection of its own. Holding one while waiting for it could empty the pool.
    may_read = frozenset(get_auth_manager().get_authorized_dag_ids(user=user))
    require_migrated(session)
    return Reader(user.get_name(), may_read)


def _editable(user: GetUserDep, session: Db) -> frozenset[str]:
    may_edit = frozenset(get_auth_manager().get_authorized_dag_ids(user=user, method="PUT"))
    editable = frozenset(Reader(None, may_edit).dag_ids(session))
    session.rollback()  # gives the connection back before the auth manager is asked again
    return editable


def _may_scan(user: GetUserDep) -> bool:
    """What Airflow's own route will ask when the page triggers the DAG."""
    details = DagDetails(id=SCAN_DAG_ID, team_name=DagModel.get_team_name(SCAN_DAG_ID))
    return get_auth_manager().is_authorized_dag(
        method="POST", access_entity=DagAccessEntity.RUN, details=details, user=user
    )


async def _user_unless_metrics_secret(
    request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(bearer_scheme)]
) -> BaseUser | None:
    """Airflow's tokens expire, and Prometheus cannot sign in again."""
    secret = given and await run_in_threadpool(Variable.get, METRICS_VARIABLE, default_var=None)
    if given and secret and secrets.compare_digest(given.credentials.encode(), str(secret).strip().encode()):
        return None
    return await get_user(request, None, given)


def _scraper(user: Annotated[BaseUser | None, Depends(_user_unless_metrics_secret)], session: Db) -> Reader:
    if user:
        return _reader(user, session)
    require_migrated(session)
    return Reader(None)


# Editable and MayScan come before SignedIn in a route's arguments, for the same reason as in _reader.
Editable = Annotated[frozenset[str], Depends(_editable)]
MayScan = Annotated[bool, Depends(_may_scan)]
SignedIn = Annotated[Reader, Depends(_reader)]
Scraper = Annotated[Reader, Depends(_scraper)]


def task_of(dag_id: str) -> Callable[..., None]:
    def shake_hands(
        session: Db,
        task: Annotated[UUID | None, Header(alias=TASK_HEADER)] = None,
        nonce: Annotated[str | None, Header(alias=NONCE_HEADER)] = None,
    ) -> None:
        if task is None or nonce is None:
            raise HTTPException(401, "This route is for Weave's own tasks.")
        proof = select(XComModel.key).where(
            TaskInstance.id == task,
            TaskInstance.dag_id == dag_id,
            TaskInstance.state == "running",
            *(getattr(XComModel, name) == getattr(TaskInstance, name) for name in _INSTANCE),
            XComModel.key == handshake_key(str(task), nonce),
        )
        if session.scalar(proof) is None:
            raise HTTPException(403, f'Only a running task of the DAG "{dag_id}" may call this route.')
        require_migrated(session)

    return shake_hands


def callback(session: Db, given: Annotated[str, Header(alias=SECRET_HEADER)] = "") -> None:
    if not secrets.compare_digest(given.encode(), _callback_secret(session).encode()):
        raise HTTPException(401, "This route is for Weave's run-end callback.")
    require_migrated(session)


def _callback_secret(session: Session) -> str:
    """Made when it is first needed, so deleting the Variable changes the secret."""
    if secret := Variable.get(SECRET_VARIABLE, default_var=None):
        return str(secret)
    require_migrated(session)
    take_turn(session)
    held = session.scalar(select(Variable).where(Variable.key == SECRET_VARIABLE))
    secret = held.val if held else None
    if not secret:
        secret = secrets.token_urlsafe(32)
        description = "Lets Weave's callback report that a run has ended. Delete it to have a new one made."
        Variable.set(SECRET_VARIABLE, secret, description, session=session)
    session.commit()
    return str(secret)
