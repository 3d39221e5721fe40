"""Removes Weave's own XCom: the rows, and what a custom backend keeps for them elsewhere."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from sqlalchemy import Select, and_, bindparam, delete, select
from sqlalchemy.orm import Session

log = logging.getLogger(__name__)

_INSTANCE = ("dag_id", "run_id", "task_id", "map_index")


def entries() -> Select[Any]:
    """Each XCom with the id of its task instance."""
    of_instance = and_(*(getattr(XComModel, name) == getattr(TaskInstance, name) for name in _INSTANCE))
    columns = (getattr(XComModel, name).label(name) for name in (*_INSTANCE, "key", "timestamp", "value"))
    return select(TaskInstance.id, *columns).select_from(XComModel).join(TaskInstance, of_instance)


def remove(session: Session, rows: Sequence[Any]) -> None:
    # From Airflow 3.4 the model is a view of two tables.
    if delete_for_attempts := getattr(XComModel, "delete_for_attempts", None):
        ids_by_key = defaultdict(list)
        for row in rows:
            ids_by_key[row.key].append(row.id)
        for key, ids in ids_by_key.items():
            owners = select(TaskInstance.id).where(TaskInstance.id.in_(ids))
            delete_for_attempts(producer_ids=owners, key=key, session=session)
    elif rows:
        xcom, names = XComModel.metadata.tables["xcom"], (*_INSTANCE, "key")
        session.connection().execute(
            delete(xcom).where(*(xcom.c[name] == bindparam(f"its_{name}") for name in names)),
            [{f"its_{name}": getattr(row, name) for name in names} for row in rows],
        )


def purge(rows: Sequence[Any]) -> None:
    """This cannot be rolled back."""
    from airflow.sdk.execution_time.xcom import XCom

    for row in rows:
        try:
            XCom.purge(row)
        except Exception as error:  # noqa: BLE001
            # A custom XCom backend may raise anything.
            log.warning("The XCom backend could not purge a value of Weave's (%s).", type(error).__name__)
