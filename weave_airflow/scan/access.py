"""How Weave's own tasks and its callback prove who they are."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from typing import Annotated
from uuid import UUID

from fastapi import Header, HTTPException

from weave_airflow.airflow_io.access import make_secret, variable
from weave_airflow.airflow_io.metadata.xcom import is_held_by_running_task
from weave_airflow.db.sessions import Db
from weave_airflow.db.state import require_migrated, take_turn
from weave_airflow.model.keys import NONCE_HEADER, SECRET_HEADER, SECRET_VARIABLE, TASK_HEADER, handshake_key


def task_of(dag_id: str) -> Callable[..., None]:
    def shake_hands(
        session: Db,
        task: Annotated[UUID | None, Header(alias=TASK_HEADER)] = None,
        nonce: Annotated[str | None, Header(alias=NONCE_HEADER)] = None,
    ) -> None:
        if task is None or nonce is None:
            raise HTTPException(401, "This route is for Weave's own tasks.")
        if not is_held_by_running_task(session, handshake_key(str(task), nonce), dag_id, task):
            raise HTTPException(403, f'Only a running task of the DAG "{dag_id}" may call this route.')
        require_migrated(session)

    return shake_hands


def callback(session: Db, given: Annotated[str, Header(alias=SECRET_HEADER)] = "") -> None:
    """The secret is made when it is first needed, so deleting the Variable changes it."""
    if not (secret := variable(SECRET_VARIABLE)):
        require_migrated(session)
        take_turn(session)
        description = "Lets Weave's callback report that a run has ended. Delete it to have a new one made."
        secret = make_secret(session, SECRET_VARIABLE, description)
        session.commit()
    if not secrets.compare_digest(given.encode(), secret.encode()):
        raise HTTPException(401, "This route is for Weave's run-end callback.")
    require_migrated(session)
