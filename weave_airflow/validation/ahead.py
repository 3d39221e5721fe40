"""Tables as they will be once every DAG that is being checked has run, and which statement makes them so."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from weave_airflow.lineage.scripts import SourcedStatement, words
from weave_airflow.model.analysis import Change
from weave_airflow.model.snapshot import Dag, Task
from weave_airflow.model.tables import Column, Table
from weave_airflow.sql.redacting import whole_word
from weave_airflow.sql.statement import Action, Statement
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
    # Its DAG makes the table, so that its columns do not depend on those that it has now.
    makes: bool

    @property
    def name(self) -> str:
        return f"{self.dag.dag_id}/{self.task_id}"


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
        if self._is_before_own_change(dag, task, table) or not (lasts := self._changing(table, real)):
            return None
        last, shapes = lasts[0], [each.shape for each in lasts if isinstance(each.shape, tuple)]
        if last.shape is PredictedSchema.GONE and not self._is_surely_gone(table, last):
            return None
        if isinstance(last.shape, PredictedSchema) or not real:
            return last.shape
        # Each DAG's change is made in its turn.
        lost = {name for shape in shapes for name in _names(real) - _names(shape)}
        columns = {each.name.lower(): each for shape in reversed(shapes) for each in shape}
        kept = (columns[name] for name in dict.fromkeys(c.name.lower() for s in shapes for c in s) if name not in lost)
        return (*kept, *(each for each in real if each.name.lower() in lost and self._is_added_back(table, each.name)))

    def doubt(self, dag: Dag, table: Table, statement: Statement) -> str | None:
        """Why a statement that compiles with the table as `shape` has it may still be broken by another DAG."""
        shapers = self._dags.get(self._one(table), ())
        if any(each.dag_id == dag.dag_id for each in shapers):
            is_its_own = any(table in each.analysis.tables.makes for each in dag.tasks)
            for last, lost in () if is_its_own else self._losses(table, dag):
                if name := min(lost & words(statement.text), default=None):
                    return f'its own DAG alters "{table.label}", and "{last.name}" leaves that without "{name}"'
            return None
        for last in self._lasts(table):
            if last.remakes and last.shape is PredictedSchema.UNKNOWN:
                return f'Weave could not work out what "{last.name}" makes of "{table.label}"'
        for below in () if shapers else self._beneath(table):
            for last, lost in self._losses(below, None):
                if lost or any("cascade" in words(sourced.statement.text) for _, sourced in last.steps):
                    return f'the view "{table.label}" may not outlast what "{last.name}" does to "{below.label}"'
        return None

    def outcome(self) -> Earlier:
        lasts = {table: last for table in self._dags for last in self._changing(table, None)[:1]}
        return {
            table.key: _names(last.shape) for table, last in lasts.items() if last.shape is not PredictedSchema.UNKNOWN
        }

    def change(self, table: Table, column: str | None, real: Shape | None) -> tuple[Change, str | None] | None:
        """What takes a column away from a table, or with none the table; and why that may not be the last word."""
        name, earlier = (column or "").lower(), (self._earlier or {}).get(self._one(table).key)
        before, lasts = _names(real or ()) | (earlier or frozenset()), self._changing(table, real)
        last = next((each for each in lasts if name not in _names(each.shape)), None)
        if last is None or last.shape is PredictedSchema.UNKNOWN:
            return None
        if name not in before if column else last.shape is not PredictedSchema.GONE:
            return None
        if other := next((each for each in lasts if each.makes and name in _names(each.shape)), None):
            doubt: str | None = f'that is once "{last.name}" has run, and "{other.name}" makes the table with it'
        elif earlier == _names(last.shape) and not last.dag.recurs:
            doubt = f'that is only if "{last.name}" runs again, which has no schedule and gives the columns that it did'
        else:
            doubt = None if name in (earlier or ()) else self._code_after(last)
        return self._origin(table, column, last, before, {table}), doubt

    def reshaping(self, table: Table, real: Shape | None, statement: Statement) -> tuple[Change, str | None] | None:
        """The same for a fault that is no missing name: what gives a table other columns or types than it has."""
        lasts = self._changing(table, real)
        if not (lasts and real and isinstance(shape := lasts[0].shape, tuple)):
            return None
        named, had = words(statement.text), {(each.name, _kind(each)) for each in real}
        retyped = next(
            (c.name for c in shape if c.type and c.name.lower() in named and (c.name, _kind(c)) not in had), None
        )
        if _names(shape) == _names(real) and retyped is None:
            return None
        is_disputed = len({_names(each.shape) for each in lasts if each.makes}) > 1
        doubt = f'several DAGs make "{table.label}", in different ways' if is_disputed else None
        return self._origin(table, retyped, lasts[0], _names(real), {table}), doubt

    def _origin(
        self, table: Table, column: str | None, last: _Last, before: frozenset[str], seen: set[Table]
    ) -> Change:
        """A table that is made with `*` loses what its source has lost."""
        tables = self._validator.graph(last.dag)[0].tasks[last.task_id].analysis.tables
        for source in sorted({source for made, source in tables.sources if made == table} - seen) if column else ():
            link = self._validator.analyser.warehouses.reaching(source)
            had = _names((link and link.columns_of(source)) or ()) | (self._earlier or {}).get(source.key, frozenset())
            earlier = next(iter(self._changing(source, None)), None)
            if earlier and isinstance(earlier.shape, tuple) and str(column).lower() in had - _names(earlier.shape):
                return self._origin(source, column, earlier, had, seen | {source})
        new = sorted(_names(last.shape) - before)
        statements = [sourced for _, sourced in reversed(last.steps) if sourced.source]
        for word in (*new, column, table.name):
            for sourced in statements if word else ():
                if found := re.search(whole_word(str(word)), sourced.statement.text, re.IGNORECASE):
                    line = sourced.statement.line + sourced.statement.text.count("\n", 0, found.start())
                    file = sourced.source.file if sourced.source else None
                    return Change(last.dag.dag_id, last.task_id, table.label, file, line if file else None, found[0])
        return Change(last.dag.dag_id, last.task_id, table.label)

    def _is_before_own_change(self, dag: Dag, task: Task, table: Table) -> bool:
        """Or it makes that change itself."""
        graph, shapers = self._validator.graph(dag)
        own = (each for twin in self._validator.analyser.warehouses.twins(table) for each in shapers.get(twin, ()))
        return any(each == task.task_id or graph.precedes(task.task_id, each) for each in own)

    def _lasts(self, table: Table, but: Dag | None = None) -> list[_Last]:
        found = []
        for dag in self._dags.get(self._one(table), ()):
            if but and dag.dag_id == but.dag_id:
                continue
            graph, shapers = self._validator.graph(dag)
            twin = next(each for each in self._validator.analyser.warehouses.twins(table) if each in shapers)
            results = {task_id: self._validator.result(dag, task_id) for task_id in shapers[twin]}
            actions = {action for result in results.values() for action, _ in result.steps.get(twin, ())}
            remakes = bool(actions & {Action.DROP, Action.ALTER, Action.RENAME})
            makes = any(twin in graph.tasks[task_id].analysis.tables.makes for task_id in results)
            for task_id, result in results.items():
                if not any(graph.precedes(task_id, other) for other in results):
                    shape = result.shapes.get(twin, PredictedSchema.UNKNOWN)
                    found.append(_Last(dag, task_id, shape, tuple(result.steps.get(twin, ())), remakes, makes))
        return found

    def _changing(self, table: Table, real: Shape | None) -> list[_Last]:
        """Those that leave it other than it is, the most telling first. A table to come needs them to agree."""
        lasts = [last for last in self._lasts(table) if not real or (last.remakes and last.shape != real)]
        if not real:
            return lasts if len({_names(each.shape) or each.shape for each in lasts}) == 1 else []
        lasts = [
            last for last in lasts if _names(last.shape) != _names(real)
        ] or lasts  # its types may be all that differ
        return sorted(
            lasts,
            key=lambda each: (
                each.shape is not PredictedSchema.UNKNOWN,
                each.shape is PredictedSchema.GONE,
                not each.makes,
            ),
        )

    def _losses(self, table: Table, but: Dag | None) -> Iterator[tuple[_Last, frozenset[str]]]:
        link = self._validator.analyser.warehouses.reaching(table)
        for last in self._lasts(table, but):
            if last.remakes and last.shape is not PredictedSchema.UNKNOWN and link and (real := link.columns_of(table)):
                yield last, _names(real) - _names(last.shape)

    def _beneath(self, table: Table) -> list[Table]:
        link, found = self._validator.analyser.warehouses.reaching(table), [table]
        for above in found if link and self._dags else ():
            found += sorted(((link and link.catalogue.directly_beneath(above)) or set()).difference(found))
        return found[1:]

    def _is_surely_gone(self, table: Table, last: _Last) -> bool:
        """Code that Weave cannot see may well make a table that a task tidies away, unless that tidying is new."""
        is_new = self._earlier is not None and self._earlier.get(self._one(table).key) != frozenset()
        link = self._validator.analyser.warehouses.reaching(table)
        names = [each.renamed_to for _, sourced in last.steps for each in sourced.statement.effects if each.renamed_to]
        # Where the new name is taken, it is a migration that has been made.
        is_renamed = any(not (link and link.exists(replace(table, name=each.name))) for each in names)
        return (is_new or is_renamed) and not self._validator.index.maker(table)

    def _is_added_back(self, table: Table, column: str) -> bool:
        adds = re.compile(rf"\bADD\b[^,]*?{whole_word(column)}", re.IGNORECASE)
        return any(
            action is Action.ALTER and column.lower() in _names(last.shape) and adds.search(sourced.statement.text)
            for last in self._lasts(table)
            for action, sourced in last.steps
        )

    def _code_after(self, last: _Last) -> str | None:
        graph = self._validator.graph(last.dag)[0]
        for task_id in graph.order:
            if graph.precedes(last.task_id, task_id) and graph.tasks[task_id].analysis.tables.incomplete_reason:
                return f'that is once "{last.name}" has run, and "{task_id}" may then put it back'
        return None

    def _one(self, table: Table) -> Table:
        return self._validator.analyser.warehouses.names_of(table)[0]


def _names(shape: Shape | PredictedSchema) -> frozenset[str]:
    return frozenset(() if isinstance(shape, PredictedSchema) else (column.name.lower() for column in shape))


def _kind(column: Column) -> str:
    return (column.type or "").partition("(")[0].lower()
