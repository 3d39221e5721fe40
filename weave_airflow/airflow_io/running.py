"""What a running task asks of Airflow's task runner. A name that a later Airflow drops fails only its own function."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

_KEY = "weave.before"


class TaskMemory:
    """What a task keeps between its start and its end. It is in the state store, which outlasts a retry.

    Airflow 3.2 has none. There it is in XCom, which lasts across a deferral only.
    """

    def __init__(self, context: Mapping[str, Any]) -> None:
        self._ti, self._store = context["ti"], context.get("task_state_store")

    @property
    def may_have_lost(self) -> bool:
        return self._store is None and self._ti.try_number > 1

    def get(self) -> str | None:
        if self._store is None:
            held = self._ti.xcom_pull(self._ti.task_id, key=_KEY, map_indexes=self._ti.map_index)
        else:
            held = self._store.get(_KEY)
        return held if isinstance(held, str) else None

    def set(self, text: str) -> None:
        if self._store is None:
            self._ti.xcom_push(_KEY, text)
        else:
            self._store.set(_KEY, text)

    def forget(self) -> None:
        if self._store is None:
            delete_xcom(self._ti, _KEY, self._ti.task_id, self._ti.map_index)
        else:
            self._store.delete(_KEY)


def delete_xcom(ti: Any, key: str, task_id: str, map_index: int | None) -> None:
    from airflow.sdk.execution_time.xcom import XCom

    XCom.delete(key, task_id, ti.dag_id, ti.run_id, map_index)


def call_with_context(function: Callable[..., Any], context: Mapping[str, Any]) -> Any:
    from airflow.sdk.bases.decorator import determine_kwargs

    return function(**determine_kwargs(function, (), context))


def hear_hooks(hear: Callable[[Any, str], None]) -> None:
    """Has each SQL hook and statement told to `hear`, which must be the same each time.

    It listens in on the lineage collector. A registered reader would have that keep every statement's parameters.
    """
    from airflow.sdk.lineage import get_hook_lineage_collector

    collector = get_hook_lineage_collector()
    airflows_own = collector.add_extra

    def add_extra(context: Any, key: str, value: Any) -> None:
        with suppress(Exception):  # not a SQL hook
            if key == "sql_job":
                hear(context, str(value["sql"]))
        airflows_own(context=context, key=key, value=value)

    vars(collector).setdefault("add_extra", add_extra)


def has_begun(context: Mapping[str, Any]) -> bool:
    """It is resuming, poking again or retrying, which is no new work. Clearing a task starts its tries afresh."""
    ti = context["ti"]
    first_try = ti.max_tries - (context["task"].retries or 0) + 1
    return bool(ti._ti_context_from_server.next_method or context["task_reschedule_count"] or ti.try_number > first_try)


def ended_instances(context: Mapping[str, Any], task_ids: Collection[str]) -> Iterator[tuple[str, int, str]]:
    """An EmptyOperator is left out: the scheduler calls it a success without running it."""
    ti = context["ti"]
    for instance in ti.get_task_breadcrumbs(ti.dag_id, ti.run_id):
        task_id = instance["task_id"]
        if task_id in task_ids and not context["dag"].task_dict[task_id].inherits_from_empty_operator:
            yield task_id, instance["map_index"], instance["state"]
