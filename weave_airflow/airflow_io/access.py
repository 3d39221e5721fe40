"""Who a request is from, and what Airflow's auth manager lets them do. Each question takes a database connection."""

from __future__ import annotations

import secrets
from collections import defaultdict
from collections.abc import Collection
from functools import partial
from typing import Annotated

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.base_auth_manager import COOKIE_NAME_JWT_TOKEN
from airflow.api_fastapi.auth.managers.models.base_user import BaseUser
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep, bearer_scheme, get_user
from airflow.models.dag import DagModel
from airflow.models.variable import Variable
from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials
from sqlalchemy import select
from sqlalchemy.orm import Session

from weave_airflow.airflow_io.parts import DagPart

User = GetUserDep
COOKIE = COOKIE_NAME_JWT_TOKEN
METRICS_VARIABLE = "weave_metrics_secret"


def dags_of(user: BaseUser, *, to_edit: bool = False) -> frozenset[str]:
    return frozenset(get_auth_manager().get_authorized_dag_ids(user=user, method="PUT" if to_edit else "GET"))


def may_edit(user: BaseUser, dag_ids: Collection[str]) -> frozenset[str]:
    """Those of them that `dags_of` would give to edit."""
    teams, by_team = DagModel.get_dag_id_to_team_name_mapping(list(dag_ids)), defaultdict(set)
    for dag_id in dag_ids:
        by_team[teams.get(dag_id)].add(dag_id)
    ask = partial(get_auth_manager().filter_authorized_dag_ids, user=user, method="PUT")
    return frozenset(dag_id for team, its in by_team.items() for dag_id in ask(dag_ids=its, team_name=team))


def may_trigger(user: BaseUser, dag_id: str) -> bool:
    details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
    return get_auth_manager().is_authorized_dag(
        method="POST", access_entity=DagAccessEntity.RUN, details=details, user=user
    )


def may_read_code(user: BaseUser, dag_ids: Collection[str]) -> bool:
    teams = DagModel.get_dag_id_to_team_name_mapping(list(dag_ids))
    details = [DagDetails(id=dag_id, team_name=teams.get(dag_id)) for dag_id in dag_ids]
    return get_auth_manager().batch_is_authorized_dag(
        [{"method": "GET", "access_entity": DagAccessEntity.CODE, "details": each} for each in details], user=user
    )


def parts_readable(user: BaseUser, dag_id: str, same_file: Collection[str]) -> frozenset[DagPart]:
    """The code is a whole file's, so it takes the right to read that of every DAG in the file."""
    details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
    may = partial(get_auth_manager().is_authorized_dag, method="GET", details=details, user=user)
    rights = {
        DagPart.CODE: dags_of(user).issuperset(same_file) and may_read_code(user, {dag_id, *same_file}),
        DagPart.RUNS: may(access_entity=DagAccessEntity.RUN),
        DagPart.LOGS: may(access_entity=DagAccessEntity.TASK_LOGS),
    }
    return frozenset(part for part, is_given in rights.items() if is_given)


async def _user_unless_metrics_secret(
    request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(bearer_scheme)]
) -> BaseUser | None:
    """Airflow's tokens expire, and Prometheus cannot sign in again."""
    secret = given and await run_in_threadpool(Variable.get, METRICS_VARIABLE, default_var=None)
    if given and secret and secrets.compare_digest(given.credentials.encode(), str(secret).strip().encode()):
        return None
    return await get_user(request, None, given)


UserUnlessMetricsSecret = Annotated[BaseUser | None, Depends(_user_unless_metrics_secret)]


def variable(key: str) -> str:
    return str(Variable.get(key, default_var=None) or "")


def make_secret(session: Session, key: str, description: str) -> str:
    """Gives the Variable's value, which it sets if nobody has meanwhile."""
    held = session.scalar(select(Variable).where(Variable.key == key))
    if not (secret := held and held.val):
        secret = secrets.token_urlsafe(32)
        Variable.set(key, secret, description, session=session)
    return str(secret)
