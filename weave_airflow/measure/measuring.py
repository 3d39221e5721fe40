"""Measures the tables that the running task writes, within one time budget, and sends the result by XCom."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from airflow.sdk._shared.secrets_masker import redact
from pydantic import TypeAdapter

from weave_airflow.airflow_io.running import TaskMemory
from weave_airflow.engines.connections import Warehouses
from weave_airflow.engines.profiling import Budget, Profiler, UnmeasuredError
from weave_airflow.lineage.reading import Analyser
from weave_airflow.model.definition import SqlText, TaskDefinition
from weave_airflow.model.keys import MEASUREMENT_XCOM_KEY
from weave_airflow.model.lakehouse import lakehouse_table
from weave_airflow.model.measurement import RESTRICTED, Counts, Measurement, Spread, TableState
from weave_airflow.model.snapshot import Dag, Task
from weave_airflow.model.tables import Table, TaskTables, is_named
from weave_airflow.settings import settings
from weave_airflow.sql.names import table_of_asset
from weave_airflow.warehouse.gauges.opening import open_profiler
from weave_airflow.warehouse.lakehouse import opening

if TYPE_CHECKING:
    from airflow.sdk import Context

T = TypeVar("T")
MOST_TABLES = 100
# The parser cannot be stopped, so it is given about a third of what it could read in the time.
_CHARACTERS_A_SECOND = 30_000


@dataclass(frozen=True, slots=True)
class _Before:
    started_at: datetime
    try_number: int
    seconds: float = 0.0
    spreads: dict[str, Spread] = field(default_factory=dict)
    versions: dict[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class _Target:
    table: Table
    conn_id: str | None
    database: str | None


class Measuring:
    def __init__(self, context: Context, started: float) -> None:
        self._ti, self._memory = context["ti"], TaskMemory(context)
        self._started = started
        self._config = settings()
        self._may_parse = self._config.measure_seconds * _CHARACTERS_A_SECOND

    def before(self, definition: TaskDefinition, lakehouses: Sequence[str]) -> None:
        if held := self._held():
            # A retry would see what the failed try left, and a resumed task what it has written already.
            if held.try_number != self._ti.try_number:
                self._hold(replace(held, try_number=self._ti.try_number, seconds=self._spent()))
            return
        if self._memory.may_have_lost:
            return
        found = _Before(datetime.now(UTC), self._ti.try_number)
        # Half, so that there is time left to count afterwards.
        budget = Budget(self._config.measure_seconds / 2)
        for target in self._targets(definition, also_cleared=False)[0][:MOST_TABLES]:
            spread = self._attempt(target.table, partial(self._ask, target, budget, lambda profiler: profiler.before))
            if isinstance(spread, Spread):
                found.spreads[target.table.id] = spread
        for uri in lakehouses:
            version = self._attempt(_table(uri), partial(opening.version_now, uri, budget))
            if not isinstance(version, UnmeasuredError):
                found.versions[_table(uri).id] = version
        self._hold(replace(found, seconds=self._spent()))

    def after(self, definition: TaskDefinition, lakehouses: Sequence[str], observed: TaskDefinition | None) -> None:
        held = self._held() if definition.may_write or lakehouses else None
        found = held or _Before(datetime.now(UTC), self._ti.try_number)
        budget = Budget(self._config.measure_seconds - min(found.seconds, self._config.measure_seconds / 2))
        targets, tables = self._targets(definition, also_cleared=False) if definition.may_write else ([], TaskTables())
        incomplete, seen = tables.incomplete_reason if observed is None else None, None
        if observed:
            # A load of no rows sends no INSERT, so a table that was only emptied is measured too.
            more, seen = self._targets(observed, also_cleared=True)
            targets, incomplete = (
                list({target.table: target for target in (*more, *targets)}.values()),
                seen.incomplete_reason,
            )
        measured = {target.table for target in targets} | set(map(_table, lakehouses))
        if unseen := [table for uri in definition.outlets if (table := table_of_asset(uri)) and table not in measured]:
            incomplete = incomplete or f'Weave did not see how it writes its outlet "{unseen[0].label}"'
        if len(targets) > MOST_TABLES:
            targets, incomplete = targets[:MOST_TABLES], f"it writes more than {MOST_TABLES} tables"

        def of_warehouse(target: _Target) -> tuple[Counts, Spread, Spread | None]:
            return *self._ask(target, budget, lambda profiler: profiler.after), found.spreads.get(target.table.id)

        def of_lakehouse(uri: str) -> tuple[Counts, Spread, Spread | None]:
            counts, now, earlier = opening.compare(uri, found.versions.get(_table(uri).id), budget)
            if earlier is now:  # the task made no new version, and one sketch serves both
                earlier = replace(now, seconds=0.0)
            return counts, now, earlier if _table(uri).id in found.versions else None

        states = [self._state_of(target.table, partial(of_warehouse, target), found) for target in targets]
        states += [self._state_of(_table(uri), partial(of_lakehouse, uri), found) for uri in lakehouses]
        if held:
            self._memory.forget()
        measurement = Measurement(tuple(states), found.seconds + self._spent(), seen, incomplete)
        self._ti.xcom_push(MEASUREMENT_XCOM_KEY, TypeAdapter(Measurement).dump_json(measurement).decode())

    def _targets(self, definition: TaskDefinition, *, also_cleared: bool) -> tuple[list[_Target], TaskTables]:
        """The tables to measure, each with the connection that wrote it, and all the tables that the work uses."""
        targets, every = {}, TaskTables(incomplete_reason=definition.incomplete_reason if definition.scripts else None)
        # An empty dialect is sqlglot's own, which suits an engine that it does not know.
        with closing(Warehouses(self._config.connections, dialect="")) as warehouses:
            analyser = Analyser(warehouses)
            for number, script in enumerate(definition.scripts):
                self._may_parse -= sum(len(step.text) for step in script.steps if isinstance(step, SqlText))
                if self._may_parse < 0:
                    every = every.together_with(
                        TaskTables(incomplete_reason="its SQL is too long to read in the time for measuring")
                    )
                    break
                dag = Dag("", (Task(str(number), definition=TaskDefinition((script,))),))
                tables = analyser.analyse(dag).tasks[0].analysis.tables
                if any(redact(table.key) != table.key for table in tables.reads | tables.changes):
                    tables = TaskTables(incomplete_reason="one of its tables has a secret in its name")
                every = every.together_with(tables)
                for table in sorted(tables.writes | (tables.clears if also_cleared else frozenset())):
                    targets[table] = _Target(table, script.conn_id, script.database)
        return list(targets.values()), every

    def _ask(self, target: _Target, budget: Budget, question: Callable[[Profiler], Callable[[Table, Budget], T]]) -> T:
        if target.conn_id is None:
            raise UnmeasuredError("is on a connection that Weave cannot see")
        budget.left()
        with closing(open_profiler(target.conn_id, target.database, self._config.connections)) as profiler:
            return question(profiler)(target.table, budget)

    def _attempt(self, table: Table, measure: Callable[[], T]) -> T | UnmeasuredError:
        if is_named(table.label, self._config.restricted_tables):
            return UnmeasuredError(RESTRICTED, restricted=True)
        if is_named(table.label, self._config.unmeasured_tables):
            return UnmeasuredError("is not measured, as [weave] unmeasured_tables asks")
        try:
            return measure()
        except UnmeasuredError as error:
            return error
        except Exception as error:  # noqa: BLE001
            return UnmeasuredError(f"could not be measured ({type(error).__name__})")

    def _state_of(
        self, table: Table, measure: Callable[[], tuple[Counts, Spread, Spread | None]], found: _Before
    ) -> TableState:
        # Dated before counting: of two mapped instances, the one that starts to count later sees the other's rows.
        state = TableState(table.id, table.label, datetime.now(UTC), started_at=found.started_at)
        result = self._attempt(table, measure)
        if isinstance(result, UnmeasuredError):
            return replace(
                state, incomplete_reason=RESTRICTED if result.restricted else str(result), restricted=result.restricted
            )
        return replace(state, counts=result[0], after=result[1], before=result[2])

    def _held(self) -> _Before | None:
        text = self._memory.get()
        return TypeAdapter(_Before).validate_json(text) if text else None

    def _hold(self, found: _Before) -> None:
        self._memory.set(TypeAdapter(_Before).dump_json(found).decode())

    def _spent(self) -> float:
        return time.monotonic() - self._started


def _table(uri: str) -> Table:
    table = lakehouse_table(uri)
    assert table is not None
    return table
