"""Notes which connection a task failed for want of, so that one dead connection is told as one cause."""

from __future__ import annotations

import json
import re
import socket
import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from airflow.listeners import hookimpl
from airflow.sdk import BaseHook

from weave_airflow.model.keys import MEASUREMENT_XCOM_KEY

# The drivers of PostgreSQL, MySQL and SQL Server raise one class for this and for a statement's faults.
_NOT_OPENED = re.compile(
    r"connection to server .*failed|could not connect to server|could not translate host name|failed to resolve host"
    r"|connection timeout expired|Can't connect to|Unknown (MySQL )?server host|Access denied for user .*using password"
    r"|Unable to connect|Login timeout expired"
)
_REFUSALS = (ConnectionRefusedError, socket.gaierror)
_MOST_LINKED = 10


@hookimpl
def on_task_instance_failed(task_instance: Any, error: object) -> None:
    """The scheduler and the API server call it too, but with no exception."""
    with suppress(Exception):
        if isinstance(error, Exception) and "pre_execute" in vars(task_instance.task) and (conn_id := unreached(error)):
            task_instance.xcom_push(MEASUREMENT_XCOM_KEY, json.dumps({"unreached": conn_id}))


def unreached(error: BaseException) -> str | None:
    """The id of the hook that was opening its connection. Nothing of the error's text is kept.

    An error that was met while handling that one is another fault. So is a server's word that it cannot reach a third.
    """
    linked = list(_causes(error))
    frames = [frame for each in linked for frame, _ in traceback.walk_tb(each.__traceback__)]
    if not any(isinstance(each, _REFUSALS) or _NOT_OPENED.search(str(each)[:1000]) for each in linked):
        return None
    conn_id = None
    for frame in frames:
        if isinstance(hook := frame.f_locals.get("self"), BaseHook):
            conn_id = getattr(hook, getattr(hook, "conn_name_attr", ""), conn_id)
        if isinstance(conn_id, str) and "conn" in frame.f_code.co_name:
            return conn_id
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(_MOST_LINKED):
        if error is not None:
            yield error
            error = error.__cause__
