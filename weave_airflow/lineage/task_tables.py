"""Adds up a task's statements into what the task as a whole does to each table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from weave_airflow.engines.registry import table_of_asset
from weave_airflow.model.definition import TaskDefinition, Use
from weave_airflow.model.tables import Table, TaskTables
from weave_airflow.sql.names import CREATES, FILLS, TEMPORARY, SqlSession
from weave_airflow.sql.statement import Action, Effect, Name, Statement

_DECLARED = {
    Use.REPLACES: Action.OVERWRITE,
    Use.APPENDS: Action.WRITE,
    Use.CLEARS: Action.EMPTY,
    Use.DROPS: Action.DROP,
}


def declared(use: Use, name: Name, *, creates: bool = False) -> Statement:
    """What an operator's argument says of a table, as the statement that would do the same."""
    if use is Use.READS:
        return Statement("", reads=(name,))
    made = (Effect(Action.CREATE, name, conditional=True),) if creates and use in (Use.REPLACES, Use.APPENDS) else ()
    return Statement("", effects=(Effect(_DECLARED[use], name), *made))


_NONE = frozenset[Table]()


class Ledger:
    def __init__(self, *, was_watched: bool = False) -> None:
        self._was_watched = was_watched
        self._sources: dict[Table, set[Table]] = {}
        # The tables whose rows came into the task, and those that it filled with rows of its own.
        self._fetched: set[Table] = set()
        self._fed: set[Table] = set()
        self._reads: set[Table] = set()
        self._borrows_columns: set[Table] = set()
        self._views: dict[Table, set[Table]] = {}
        self._uses: dict[Table, Use] = {}
        # Nothing that was in them before the task is left.
        self._emptied: set[Table] = set()
        self._makes: set[Table] = set()
        self._alters: set[Table] = set()
        # For each renamed table's new name, its first.
        self._moved: dict[Table, Table] = {}
        self._renamed: set[Table] = set()
        self._objects: set[str] = set()
        self._incomplete: str | None = None

    def cannot_follow(self, reason: str | None) -> None:
        self._incomplete = self._incomplete or reason

    def add(self, statement: Statement, session: SqlSession) -> None:
        self.cannot_follow(statement.incomplete_reason)
        direct = {session.resolve(name) for name in statement.reads}
        is_passing = self._was_watched or not statement.text
        if is_passing and not statement.effects:
            self._fetched |= direct
        named = direct.union(*(self._views.get(table, ()) for table in direct)) - self._emptied
        (self._borrows_columns if statement.columns_only else self._reads).update(named)
        for effect, (table, renamed) in zip(statement.effects, session.step(statement), strict=True):
            if renamed:
                self._rename(table, renamed)
            else:
                self._apply(effect, table)
            if effect.action is Action.CREATE_VIEW:
                self._views[table] = named
            if effect.action in FILLS:
                self._sources.setdefault(table, set()).update(direct)
                if is_passing and not direct and effect.action in (Action.WRITE, Action.OVERWRITE):
                    self._fed.add(table)
        if statement.creates_object:
            self._objects.add(statement.creates_object)
        if session.ambiguous:
            self.cannot_follow(f'"{session.ambiguous}" could be in any of several schemas on its search path')

    def note(self, table: Table, *, is_written: bool, is_whole: bool = False) -> None:
        """What a statement has said of the table stands."""
        if table in self._uses:
            return
        if is_written:
            self._uses[table] = Use.REPLACES if is_whole else Use.APPENDS
            self._fed.add(table)
        else:
            self._reads.add(table)
            self._fetched.add(table)

    @property
    def changed(self) -> Collection[Table]:
        return self._uses.keys()

    def views(self) -> dict[Table, frozenset[Table]]:
        lasting = (view for view in self._views if view in self._makes and view.schema != TEMPORARY)
        return {view: frozenset(self._views[view]) for view in lasting}

    def _apply(self, effect: Effect, table: Table) -> None:
        action = effect.action
        if action in CREATES:
            self._makes.add(table)
        elif action is Action.ALTER:
            self._alters.add(table)
        if action in (Action.EMPTY, Action.DROP, Action.OVERWRITE) or (action in CREATES and not effect.conditional):
            self._emptied.add(table)
            self._moved.pop(table, None)
            if action is not Action.DROP:
                self._sources.pop(table, None)
        if action in (Action.WRITE, Action.OVERWRITE, Action.CREATE_FILLED):
            self._uses[table] = Use.REPLACES if table in self._emptied else Use.APPENDS
        elif action is Action.DROP:
            self._uses[table] = Use.DROPS
            self._makes.discard(table)
        elif action is Action.EMPTY or (action is Action.CREATE and self._uses.get(table) is Use.DROPS):
            self._uses[table] = Use.CLEARS
        elif action is Action.DELETE_SOME:
            self._uses.setdefault(table, Use.CLEARS)
        elif action is Action.CREATE_VIEW:
            self._uses.pop(table, None)

    def _rename(self, old: Table, new: Table) -> None:
        origin = self._moved.pop(old, None if old in self._emptied else old)
        if origin:
            self._moved[new] = origin
        self._uses.pop(old, None)
        self._sources[new] = self._sources.pop(old, {old})
        if old in self._fed:
            self._fed.add(new)
        self._makes.discard(old)
        self._renamed.add(old)
        self._emptied |= {old, new}
        self._uses[new] = Use.REPLACES
        self._makes.add(new)

    def close(self, definition: TaskDefinition) -> TaskTables:
        inlets, outlets = (
            {t for uri in uris if (t := table_of_asset(uri))} for uris in (definition.inlets, definition.outlets)
        )
        self._fetched |= inlets
        for table in outlets:
            self.note(table, is_written=True)
        # A task that declares both is taken at its word.
        incomplete = None if inlets and outlets else self._incomplete or definition.incomplete_reason
        if incomplete is None and definition.in_house and not self._uses:
            incomplete = "it is an in-house operator, which may store what its query returns"

        def lasting(tables: Collection[Table]) -> frozenset[Table]:
            return frozenset([table for table in tables if table.schema != TEMPORARY]) if tables else _NONE

        by_use: dict[Use, list[Table]] = defaultdict(list)
        for table, use in self._uses.items():
            by_use[use].append(table)
        replaces, appends, views = lasting(by_use[Use.REPLACES]), lasting(by_use[Use.APPENDS]), self.views()
        # Beside a write, they would pass for its sources.
        borrowed = set() if replaces or appends else self._borrows_columns
        return TaskTables(
            lasting(self._reads | borrowed | inlets | set(self._moved.values())),
            replaces,
            appends,
            lasting(by_use[Use.CLEARS]),
            lasting(by_use[Use.DROPS]),
            lasting(self._makes | self._alters),
            lasting(self._makes),
            lasting(self._renamed),
            frozenset(self._objects),
            incomplete,
            frozenset((table, source) for table in replaces.union(appends, views) for source in self._made_from(table)),
            frozenset(views),
            self._was_watched,
        )

    def _made_from(self, table: Table) -> set[Table]:
        """Looks through the tables that do not outlast the task."""
        found, seen, waiting = set(), {table}, [table]
        while waiting:
            made = waiting.pop()
            for source in (self._sources.get(made, set()) | (self._fetched if made in self._fed else set())) - seen:
                seen.add(source)
                if source.schema == TEMPORARY or self._uses.get(source) is Use.DROPS:
                    waiting.append(source)
                else:
                    found.add(source)
        return found
