"""Tables as they will be once every DAG that is being checked has run, and which statement makes them so."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from weave_airflow.lineage.scripts import SourcedStatement
from weave_airflow.model.analysis import Change
from weave_airflow.model.snapshot import Dag, Task
from weave_airflow.model.tables import Column, Table
from weave_airflow.sql.statement import Action
from weave_airflow.validation.stub_tables import PredictedSchema, Shape

if TYPE_CHECKING:
    from weave_airflow.validation.compiling import Validator

# By a table's key, its columns' names in lower case. One that is dropped has none.
Earlier = Mapping[str, frozenset[str]]


@dataclass(frozen=True, slots=True)
class _Last:
    """The last task of a DAG to shape a table."""

    dag: Dag
    task_id: str
    shape: Shape | PredictedSchema
    steps: tuple[tuple[Action, SourcedStatement], ...]
    # Its DAG drops, alters or renames the table. A bare CREATE changes none that exists.
    remakes: bool


class Ahead:
    """`earlier` is what the same gave before a change, where one is being judged."""

    def __init__(self, validator: Validator, dags: Iterable[Dag], earlier: Earlier | None) -> None:
        self._validator, self._earlier = validator, earlier
        self._dags: dict[Table, list[Dag]] = defaultdict(list)
        for dag in dags:
            for table in validator.graph(dag)[1]:
                self._dags[self._one(table)].append(dag)

    def shape(self, dag: Dag, task: Task, table: Table, real: Shape | None) -> Shape | PredictedSchema | None:
        """None where other tasks leave it as it is. A task that comes before its DAG's change is not affected."""
        graph, shapers = self._validator.graph(dag)
        own = (each for twin in self._validator.analyser.warehouses.twins(table) for each in shapers.get(twin, ()))
        if any(each == task.task_id or graph.precedes(task.task_id, each) for each in own):
            return None
        last = self._deciding(table, real)
        if last is None or (last.shape is PredictedSchema.GONE and not self._is_surely_gone(table, last)):
            return None
        if isinstance(last.shape, PredictedSchema) or not real:
            return last.shape
        return (*last.shape, *(column for column in real if self._is_added_back(table, column, last)))

    def outcome(self) -> Earlier:
        lasts = {table: self._deciding(table, None) for table in self._dags}
        return {
            table.key: _names(last.shape)
            for table, last in lasts.items()
            if last and last.shape is not PredictedSchema.UNKNOWN
        }

    def change(self, table: Table, column: str | None, real: Shape | None) -> tuple[Change, str | None] | None:
        """What takes a column away from a table, or with none the table; and why that may not be the last word."""
        before = _names(real or ()) | (self._earlier or {}).get(self._one(table).key, frozenset())
        last = self._deciding(table, real)
        if last is None or last.shape is PredictedSchema.UNKNOWN or (column or "").lower() in _names(last.shape):
            return None
        if column.lower() not in before if column else last.shape is not PredictedSchema.GONE:
            return None
        was_made = (column or "").lower() in (self._earlier or {}).get(self._one(table).key, ())
        doubt = None if was_made else self._code_after(last)
        return self._origin(table, column, last, before, {table}), doubt

    def reshaping(self, table: Table, real: Shape | None) -> Change | None:
        """What gives a table other columns than it has, for a fault that is no missing name."""
        last = self._deciding(table, real)
        if last is None or not real or not isinstance(last.shape, tuple) or _names(last.shape) == _names(real):
            return None
        return self._origin(table, None, last, _names(real), {table})

    def _origin(
        self, table: Table, column: str | None, last: _Last, before: frozenset[str], seen: set[Table]
    ) -> Change:
        """A table that is made with `*` loses what its source has lost."""
        tables = self._validator.graph(last.dag)[0].tasks[last.task_id].analysis.tables
        for source in sorted({source for made, source in tables.sources if made == table} - seen) if column else ():
            link = self._validator.analyser.warehouses.reaching(source)
            had = _names((link and link.columns_of(source)) or ()) | (self._earlier or {}).get(source.key, frozenset())
            earlier = self._deciding(source, None)
            if earlier and isinstance(earlier.shape, tuple) and str(column).lower() in had - _names(earlier.shape):
                return self._origin(source, column, earlier, had, seen | {source})
        new = sorted(_names(last.shape) - before)
        statements = [sourced for _, sourced in reversed(last.steps) if sourced.source]
        for word in (*new, column, table.name):
            for sourced in statements if word else ():
                if found := re.search(
                    rf"(?<![\w$]){re.escape(str(word))}(?![\w$])", sourced.statement.text, re.IGNORECASE
                ):
                    line = sourced.statement.line + sourced.statement.text.count("\n", 0, found.start())
                    file = sourced.source.file if sourced.source else None
                    return Change(last.dag.dag_id, last.task_id, table.label, file, line if file else None, found[0])
        return Change(last.dag.dag_id, last.task_id, table.label)

    def _lasts(self, table: Table) -> list[_Last]:
        found = []
        for dag in self._dags.get(self._one(table), ()):
            graph, shapers = self._validator.graph(dag)
            twin = next(each for each in self._validator.analyser.warehouses.twins(table) if each in shapers)
            results = {task_id: self._validator.result(dag, task_id) for task_id in shapers[twin]}
            actions = {action for result in results.values() for action, _ in result.steps.get(twin, ())}
            remakes = bool(actions & {Action.DROP, Action.ALTER, Action.RENAME})
            for task_id, result in results.items():
                if not any(graph.precedes(task_id, other) for other in results):
                    shape = result.shapes.get(twin, PredictedSchema.UNKNOWN)
                    found.append(_Last(dag, task_id, shape, tuple(result.steps.get(twin, ())), remakes))
        return found

    def _deciding(self, table: Table, real: Shape | None) -> _Last | None:
        """None where no task changes it, or where two would leave it in different ways."""
        lasts = [last for last in self._lasts(table) if not real or (last.remakes and last.shape != real)]
        if real:  # its types may be all that differ
            lasts = [last for last in lasts if _names(last.shape) != _names(real)] or lasts
        return (
            lasts[0] if len({(_names(last.shape), last.shape is PredictedSchema.GONE) for last in lasts}) == 1 else None
        )

    def _is_surely_gone(self, table: Table, last: _Last) -> bool:
        """Code that Weave cannot see may well make a table that a task tidies away, unless that tidying is new."""
        is_new = self._earlier is not None and self._earlier.get(self._one(table).key) != frozenset()
        is_renamed = any(action is Action.RENAME for action, _ in last.steps)
        return (is_new or is_renamed) and not self._validator.index.maker(table)

    def _is_added_back(self, table: Table, column: Column, last: _Last) -> bool:
        adds = re.compile(rf"\bADD\b[^,]*?(?<![\w$]){re.escape(column.name)}(?![\w$])", re.IGNORECASE)
        return column.name.lower() not in _names(last.shape) and any(
            action is Action.ALTER and adds.search(sourced.statement.text)
            for other in self._lasts(table)
            if (other.dag.dag_id, other.task_id) != (last.dag.dag_id, last.task_id)
            for action, sourced in other.steps
        )

    def _code_after(self, last: _Last) -> str | None:
        graph = self._validator.graph(last.dag)[0]
        for task_id in graph.order:
            if graph.precedes(last.task_id, task_id) and graph.tasks[task_id].analysis.tables.incomplete_reason:
                return f'that is once "{last.dag.dag_id}/{last.task_id}" has run, and "{task_id}" may then put it back'
        return None

    def _one(self, table: Table) -> Table:
        return self._validator.analyser.warehouses.names_of(table)[0]


def _names(shape: Shape | PredictedSchema) -> frozenset[str]:
    return frozenset(() if isinstance(shape, PredictedSchema) else (column.name.lower() for column in shape))
