"""Which tasks of a DAG run before which."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from graphlib import TopologicalSorter

from weave_airflow.model.snapshot import Task


class Graph:
    """Sets of tasks are held as bits, so that a DAG of thousands of tasks stays cheap. A cycle raises CycleError."""

    def __init__(self, tasks: Sequence[Task], extra_edges: Iterable[tuple[str, str]] = ()) -> None:
        self.tasks = {task.task_id: task for task in tasks}
        self.parents: dict[str, set[str]] = {task_id: set() for task_id in sorted(self.tasks)}
        for before, after in (*((t.task_id, after) for t in tasks for after in t.downstream), *extra_edges):
            self.parents[after].add(before)
        self.order = list(TopologicalSorter({t: sorted(parents) for t, parents in self.parents.items()}).static_order())
        self._bit = {task_id: 1 << place for place, task_id in enumerate(self.order)}
        self._above: dict[str, int] = {}
        for task_id in self.order:
            self._above[task_id] = 0
            for parent in self.parents[task_id]:
                self._above[task_id] |= self._above[parent] | self._bit[parent]
        self._forks = [task for task in tasks if task.branches]

    def precedes(self, first: str, second: str) -> bool:
        return bool(self._above[second] & self._bit[first])

    def ancestors(self, task_id: str) -> list[str]:
        """Lists them in an order that they could run in."""
        return [other for other in self.order if self.precedes(other, task_id)]

    def is_implied(self, before: str, after: str) -> bool:
        return any(self.precedes(before, parent) for parent in self.parents[after])

    def on_different_branches(self, first: str, second: str) -> bool:
        """Whether some branching task could choose either without the other."""
        for fork in self._forks:
            one, other = ({b for b in fork.downstream if b == t or self.precedes(b, t)} for t in (first, second))
            if one - other and other - one:
                return True
        return False
