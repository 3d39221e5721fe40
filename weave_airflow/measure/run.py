"""What the running task's run and DAG say of its deliveries."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from croniter import croniter
from pydantic import TypeAdapter

from weave_airflow.engines.pushdown import Opened
from weave_airflow.measure.batch.batching import Delivery
from weave_airflow.measure.batch.cutting import RunTime
from weave_airflow.measure.batch.hints import hints_for
from weave_airflow.measure.batch.memory import Memory
from weave_airflow.model.keys import MEMORY_XCOM_KEY
from weave_airflow.model.tables import Table, is_named
from weave_airflow.settings import Settings

if TYPE_CHECKING:
    from airflow.sdk import Context

T = TypeVar("T")
_MEMORIES = TypeAdapter(dict[str, Memory])


class RunOfTask:
    def __init__(self, context: Context, config: Settings) -> None:
        self._ti, self._task, self._run, self._config = context["ti"], context["task"], context["dag_run"], config
        self._dag: Any = context["dag"]
        # Why this run has no batches, to follow a table's name.
        self.no_batches = None
        if self._ti.map_index not in (None, -1):
            self.no_batches = "is written by a mapped task, whose instances' rows Weave cannot tell apart"
        elif getattr(self._run.run_type, "value", self._run.run_type) == "backfill":
            self.no_batches = "was written by a backfill"

    @cached_property
    def memories(self) -> dict[str, Memory]:
        """By table. They are those of the last run before this one's date."""
        with suppress(Exception):  # another version's, or its XCom backend has lost it
            if not self.no_batches:
                text = self._ti.xcom_pull(
                    self._ti.task_id, key=MEMORY_XCOM_KEY, map_indexes=-1, include_prior_dates=True
                )
                return _MEMORIES.validate_json(text)
        return {}

    def remember(self, memories: dict[str, Memory]) -> None:
        if (memories or self.memories) and not self.no_batches:
            self._ti.xcom_push(MEMORY_XCOM_KEY, _MEMORIES.dump_json(memories, exclude_defaults=True).decode())

    def delivery(self, table: Table, is_replaced: bool, sql: Sequence[str], opened: Opened) -> Delivery:
        """`sql` is what the task ran."""
        config = self._config
        time = RunTime(self._run.logical_date or self._run.run_after, self._run.logical_date is not None, self._step())
        hints = hints_for(table, opened.dialect, sql, self._sql_of(self._dag.tasks))
        column, key = _setting(config.batch_columns, table), _setting(config.unique_keys, table)
        return Delivery(time, is_replaced, hints, column, key or (), self._may_read)

    def _may_read(self, table: Table) -> bool:
        """One that a later task writes does not have this run's keys yet."""
        writes = re.compile(
            rf"\b(?:INTO|TABLE)\s+(?:IF NOT EXISTS\s+)?[\w.\"`]*\b{re.escape(table.name)}\b", re.IGNORECASE
        )
        is_later = any(map(writes.search, self._sql_of(self._task.get_flat_relatives(upstream=False))))
        return not is_later and not is_named(
            table.label, (*self._config.restricted_tables, *self._config.unmeasured_tables)
        )

    def _sql_of(self, tasks: Any) -> Iterator[str]:
        for task in tasks:
            sql = vars(task).get("sql") if task.task_id != self._task.task_id else None
            yield from (text for text in (sql if isinstance(sql, list) else [sql]) if isinstance(text, str))

    def _step(self) -> timedelta | None:
        schedule = getattr(self._dag.schedule, "expression", self._dag.schedule)
        if isinstance(schedule, str) and croniter.is_valid(schedule):
            fires = croniter(schedule, self._run.run_after)
            first = fires.get_next(datetime)
            schedule = fires.get_next(datetime) - first
        return schedule if isinstance(schedule, timedelta) else None


def _setting(by_pattern: Mapping[str, T], table: Table) -> T | None:
    return next((value for pattern, value in by_pattern.items() if is_named(table.label, [pattern])), None)
