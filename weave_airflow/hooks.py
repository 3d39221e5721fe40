"""The hooks that the policy puts around each task, so that it measures the tables it writes.

They run in every task, so they import nothing heavy until there is something to measure, and they never raise.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator
from airflow.sdk.definitions.mappedoperator import MappedOperator

from weave_airflow.protocol import DIGEST_DAG_ID, SCAN_DAG_ID

if TYPE_CHECKING:
    from airflow.sdk import DAG, Context

    from weave_airflow.settings import Settings

OFF_TAG = "weave:no-measure"

log = logging.getLogger(__name__)


def attach(dag: DAG, config: Settings) -> None:
    if OFF_TAG in dag.tags or dag.dag_id in (SCAN_DAG_ID, DIGEST_DAG_ID):
        return
    for task in dag.tasks:
        name = f"{dag.dag_id}/{task.task_id}"
        if task.inherits_from_empty_operator or any(fnmatchcase(name, p) for p in config.unmeasured_tasks):
            continue
        if isinstance(task, MappedOperator):
            # Passing hooks as arguments would clash with an operator that passes its own.
            vars(task)["unmap"] = partial(_unmap, task)
        else:
            _wrap(task)


def _wrap(task: Any) -> None:
    """In place of the methods and not of the hooks, which are serialized with their source."""
    if "pre_execute" not in vars(task) and "post_execute" not in vars(task):
        vars(task).update(pre_execute=_pre_execute, post_execute=_post_execute)


def _unmap(task: MappedOperator, *arguments: Any, **named: Any) -> BaseOperator:
    instance = type(task).unmap(task, *arguments, **named)
    _wrap(instance)
    return instance


def _pre_execute(context: Context) -> None:
    task = context["task"]
    _run_users(type(task).pre_execute.__get__(task), context)  # type: ignore[union-attr]
    _harmlessly("before", context)


def _post_execute(context: Context, *result: Any, **named: Any) -> None:
    task = context["task"]
    _run_users(type(task).post_execute.__get__(task), context, *result, **named)  # type: ignore[union-attr]
    _harmlessly("after", context)


def _run_users(hook: Callable[..., Any], context: Context, *arguments: Any, **named: Any) -> None:
    """As Airflow would: it may be a generator, and what it raises is the task's own."""
    from airflow.sdk.execution_time.callback_runner import create_executable_runner
    from airflow.sdk.execution_time.context import context_get_outlet_events

    create_executable_runner(hook, context_get_outlet_events(context), logger=log).run(context, *arguments, **named)


def _harmlessly(step: str, context: Context) -> None:
    started = time.monotonic()
    try:
        from weave_airflow.services import task_watch

        getattr(task_watch, step)(context, started)
    except Exception as error:  # noqa: BLE001
        log.warning("Weave could not measure this task's tables (%s). They will be unchecked.", type(error).__name__)
