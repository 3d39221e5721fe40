"""Adds up a task's statements into the columns that it reads, and those that it makes from them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from weave_airflow.model.across.graph import EVERY_COLUMN, THE_ROWS, made_from
from weave_airflow.model.tables import ColumnsMade, ColumnsRead, Table, TaskTables
from weave_airflow.sql.columns import Trace, trace
from weave_airflow.sql.names import CREATES, FILLS, TEMPORARY, SqlSession
from weave_airflow.sql.statement import Action, Name, Statement

Names = Sequence[str] | None
# By source. None where a statement could not be followed.
Sources = dict[Table, set[tuple[str, str]] | None]


class ColumnLedger:
    """`made` has the columns that earlier tasks give tables, and gains this one's."""

    def __init__(
        self, in_catalogue: Callable[[Table], Names], made: dict[Table, Names], *, has_run: bool = False
    ) -> None:
        self._in_catalogue, self._made, self._has_run = in_catalogue, made, has_run
        self._read: dict[Table, set[str]] = defaultdict(set)
        self._guessed: dict[Table, set[str]] = defaultdict(set)
        self._sources: dict[Table, Sources] = defaultdict(dict)

    def add(self, statement: Statement, session: SqlSession, queries: Sequence[str] | None = None) -> None:
        """Moves the session past it. `queries` are what it stands for, if it was not sent as it is."""
        tables = {session.resolve(name) for name in statement.reads}
        is_worth_it = statement.text and (
            tables or any(each.action in (*FILLS, *CREATES, Action.DELETE_SOME) for each in statement.effects)
        )
        texts = [statement.text] * bool(is_worth_it and not statement.opaque) if queries is None else queries
        traces = [self._trace(text, session) for text in texts] or [None]
        is_untraced = texts and traces[0] is None and not statement.names_only
        for effect, (table, renamed) in zip(statement.effects, session.step(statement), strict=True):
            if renamed:
                self._made[renamed] = self.columns_of(table)
                self._sources[renamed] = self._sources.pop(table, {table: {(EVERY_COLUMN, EVERY_COLUMN)}})
            elif effect.action is Action.ALTER:
                self._made[table] = None
            elif effect.action in CREATES and not (effect.conditional and self.columns_of(table)):
                self._made[table] = _names_given(traces[0]) if traces[0] else None
                self._sources.pop(table, None)
            if effect.action in FILLS:
                self._fill(table, tables, traces[0], session)
            if is_untraced and effect.action in (Action.WRITE, Action.DELETE_SOME):
                self._guessed[table].add(EVERY_COLUMN)
        for traced in traces:
            self._note(traced, tables, session)

    def columns_of(self, table: Table) -> Names:
        if table in self._made:
            return self._made[table]
        return None if table.schema == TEMPORARY else self._in_catalogue(table)

    def close(self, tables: TaskTables) -> tuple[frozenset[ColumnsRead], frozenset[ColumnsMade]]:
        read = (
            ColumnsRead(
                table, tuple(sorted(self._read[table])), tuple(sorted(self._guessed[table] - self._read[table]))
            )
            for table in self._read.keys() | self._guessed.keys()
            if table.schema != TEMPORARY
        )
        made = (
            ColumnsMade(source, target, tuple(sorted(pairs)))
            for target in {target for target, _ in tables.sources}
            for source, pairs in self._lasting(target, target, tables, {target}).items()
            if pairs is not None
        )
        return frozenset(read), frozenset(made)

    def _trace(self, text: str, session: SqlSession) -> Trace | None:
        def find(name: Name) -> tuple[Table, Names]:
            return (table := session.resolve(name)), self.columns_of(table)

        return trace(text, session.database.dialect, find)

    def _note(self, traced: Trace | None, tables: set[Table], session: SqlSession) -> None:
        for table in tables:
            self._guessed[table].update(() if traced else [EVERY_COLUMN])
        for table, name in traced.reads if traced else ():
            self._read[table].add(name)
        for table, name in traced.guesses if traced else ():
            self._guessed[table].add(name)
        # A column that has gone is still one that it asks for. In SQL that ran, such a name was something else.
        for missing in traced.missing if traced and not self._has_run else ():
            for table in tables:
                (self._guessed if len(tables) > 1 else self._read)[table].add(
                    session.database.dialect.name_key(missing.name)
                )

    def _fill(self, target: Table, tables: set[Table], traced: Trace | None, session: SqlSession) -> None:
        held, key = self._sources[target], session.database.dialect.name_key
        if traced and traced.form.of_target:
            self._read[target].update(map(key, traced.form.of_target))
        for table in tables:
            held[table] = held.get(table, set()) if traced else None
        for source, column, made in self._pairs(traced, target) if traced else ():
            if (pairs := held.get(source)) is not None:
                pairs.add((column, key(made)))

    def _pairs(self, traced: Trace, target: Table) -> Iterator[tuple[Table, str, str]]:
        result, form = traced.result, traced.form
        names = form.names or (self.columns_of(target) or [EVERY_COLUMN] * len(result.columns) if form.by_place else ())
        is_unnamed = form.by_place and not names
        result = result.renamed(names)
        yield from ((*origin, THE_ROWS) for origin in result.rows)
        yield from ((*origin, name or EVERY_COLUMN) for name, origins in result.columns for origin in origins)
        yield from ((*origin, THE_ROWS) for origin in result.others or ())
        yield from ((table, EVERY_COLUMN, THE_ROWS if is_unnamed else EVERY_COLUMN) for table in result.rest)

    def _lasting(self, table: Table, target: Table, tables: TaskTables, seen: set[Table]) -> Sources:
        """Looks through the tables that do not outlast the task."""
        found: Sources = {}
        for source, last in self._sources.get(table, {}).items():
            if (target, source) in tables.sources:
                steps: Sources = {source: last}
            elif source not in seen:
                before = self._lasting(source, target, tables, seen | {source})
                steps = {origin: _in_turn(first, last) for origin, first in before.items()}
            else:
                continue
            for origin, pairs in steps.items():
                held = found.get(origin, set())
                found[origin] = None if pairs is None or held is None else held | pairs
        return found


def _in_turn(first: set[tuple[str, str]] | None, last: set[tuple[str, str]] | None) -> set[tuple[str, str]] | None:
    if first is None or last is None:
        return None
    found = set()
    for source, between in first:
        if source == between == EVERY_COLUMN:
            found |= last
        else:
            found |= {(source, made) for made in (made_from(between, last) if between else [THE_ROWS])}
    return found


def _names_given(traced: Trace) -> Names:
    result = traced.result.renamed(traced.form.names)
    if traced.form.query is None:
        return traced.form.names or None
    return None if result.is_open else [name for name, _ in result.columns]
