"""The three ways in: a signed-in user, a running task of Weave's, and the callback's secret."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator
from typing import Annotated
from uuid import UUID

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.models.taskinstance import TaskInstance
from airflow.models.variable import Variable
from airflow.state import TaskScope, get_state_backend
from airflow.utils.session import create_session
from fastapi import Depends, Header, HTTPException
from sqlalchemy import select
from sqlalchemy.orm import Session

from weave_airflow.protocol import NONCE_HEADER, SECRET_HEADER, SECRET_VARIABLE, TASK_HEADER, handshake_key
from weave_airflow.services.reports import Reader
from weave_airflow.store.state import require_migrated, take_turn


def _session() -> Iterator[Session]:
    with create_session(scoped=False) as session:
        yield session


# Function scope commits before the answer is sent, so a caller never hears of success that was not stored.
Db = Annotated[Session, Depends(_session, scope="function")]


def _reader(user: GetUserDep, session: Db) -> Reader:
    # The auth manager takes a connection of its own. Holding one while waiting for it could empty the pool.
    may_read = frozenset(get_auth_manager().get_authorized_dag_ids(user=user))
    require_migrated(session)
    return Reader(user.get_name(), may_read)


SignedIn = Annotated[Reader, Depends(_reader)]


def task_of(dag_id: str) -> Callable[..., None]:
    def shake_hands(
        session: Db,
        task: Annotated[UUID | None, Header(alias=TASK_HEADER)] = None,
        nonce: Annotated[str | None, Header(alias=NONCE_HEADER)] = None,
    ) -> None:
        if task is None or nonce is None:
            raise HTTPException(401, "This route is for Weave's own tasks.")
        running = session.execute(
            select(TaskInstance.run_id, TaskInstance.task_id, TaskInstance.map_index).where(
                TaskInstance.id == task, TaskInstance.dag_id == dag_id, TaskInstance.state == "running"
            )
        ).first()
        key = handshake_key(str(task), nonce)
        if running is None or get_state_backend().get(TaskScope(dag_id, *running), key, session=session) is None:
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
