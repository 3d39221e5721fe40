"""What a task keeps between its start and its end."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_KEY = "weave.before"


class TaskMemory:
    """In the task's state store, which lasts across a deferral and across retries.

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
        from airflow.sdk.execution_time.xcom import XCom

        if self._store is None:
            XCom.delete(_KEY, self._ti.task_id, self._ti.dag_id, self._ti.run_id, self._ti.map_index)
        else:
            self._store.delete(_KEY)
