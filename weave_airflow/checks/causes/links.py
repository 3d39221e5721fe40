"""The part of the graph along which a fault can travel."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

from weave_airflow.model.across.graph import EVERY_COLUMN, THE_ROWS, Flow, How, Pairs, TableUse

# A DAG's id and a task's.
TaskKey = tuple[str, str]
_SAME_NAMES: Pairs = ((EVERY_COLUMN, EVERY_COLUMN),)


@dataclass(frozen=True, slots=True)
class Way:
    """From one table to another that is made from it, a step at a time."""

    steps: tuple[Pairs, ...] = ()
    _known: dict[str, frozenset[str]] = field(default_factory=dict, compare=False)

    def feeding(self, column: str) -> frozenset[str]:
        """The first table's columns that go into this column of the last, or into its choice of rows."""
        if column in self._known:
            return self._known[column]
        columns = {column}
        for pairs in reversed(self.steps):
            kept = columns if (EVERY_COLUMN, EVERY_COLUMN) in pairs else set()
            made = {
                s for s, t in pairs if (s, t) != (EVERY_COLUMN, EVERY_COLUMN) and (t in columns or t == EVERY_COLUMN)
            }
            columns = made | kept | columns & {THE_ROWS, EVERY_COLUMN}
        return self._known.setdefault(column, frozenset(columns))

    def carries(self, column: str | None, to: str | None) -> bool:
        return column is not None and to is not None and not self.feeding(to).isdisjoint((column, EVERY_COLUMN))


class Links:
    """Takes each use and flow with the id of its DAG."""

    def __init__(self, uses: Iterable[tuple[str, TableUse]] = (), flows: Iterable[tuple[str, Flow]] = ()) -> None:
        self.readers: dict[str, set[TaskKey]] = defaultdict(set)
        self.writers: dict[str, set[TaskKey]] = defaultdict(set)
        self.read: dict[TaskKey, set[str]] = defaultdict(set)
        self.written: dict[TaskKey, set[str]] = defaultdict(set)
        self._into: dict[str, list[tuple[TaskKey, Flow]]] = defaultdict(list)
        self.sources = cache(self._sources)
        for dag_id, use in uses:
            tasks, tables = (self.writers, self.written) if use.writes else (self.readers, self.read)
            tasks[use.table_id].add((dag_id, use.task_id))
            tables[dag_id, use.task_id].add(use.table_id)
        for dag_id, flow in flows:
            self._into[flow.target_id].append(((dag_id, flow.task_id), flow))

    def _sources(self, task: TaskKey, table_id: str) -> dict[str, Way]:
        """What the task makes the table from, also through views and its own other tables. The table itself is first.

        Where columns are not known, one is taken to keep its name.
        """
        ways, waiting = {table_id: Way()}, [table_id]
        for target in waiting:
            for owner, flow in self._into.get(target, ()):
                if flow.source_id not in ways and (owner == task or flow.how is How.CATALOGUE):
                    pairs = _SAME_NAMES if flow.pairs is None else flow.pairs
                    ways[flow.source_id] = Way((pairs, *ways[target].steps))
                    waiting.append(flow.source_id)
        if len(ways) == 1 and len(self.written.get(task, ())) == 1:
            # Code that reads some tables and writes one makes that from them.
            ways |= {source: Way((_SAME_NAMES,)) for source in sorted(self.read.get(task, ())) if source != table_id}
        return ways
