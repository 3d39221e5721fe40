"""What a file's DAGs are, in a form that two loads of it can be compared by."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from weave_airflow.checks.order.suggestions import Edge

if TYPE_CHECKING:
    from airflow.sdk import DAG

# DAG id, task id (empty for the DAG itself), field.
Key = tuple[str, str, str]

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_COMPARED_APART = frozenset({"downstream_task_ids", "task_group"})


@dataclass(frozen=True, slots=True)
class Shape:
    tasks: frozenset[tuple[str, str]]
    edges: frozenset[Edge]
    fields: dict[Key, str]

    def plus(self, edges: Collection[Edge]) -> Shape:
        return Shape(self.tasks, self.edges.union(edges), self.fields)

    def differing_fields(self, other: Shape) -> set[Key]:
        return {key for key, _ in self.fields.items() ^ other.fields.items()}


def shape_of(dags: Iterable[DAG]) -> Shape:
    tasks, edges, fields = set(), set[Edge](), dict[Key, str]()
    for dag in dags:
        tasks.add((dag.dag_id, ""))
        fields |= _fields(dag.dag_id, "", dag, dag.get_serialized_fields())
        for task in dag.tasks:
            tasks.add((dag.dag_id, task.task_id))
            edges.update(Edge(dag.dag_id, task.task_id, after) for after in task.downstream_task_ids)
            names = {*task.get_serialized_fields(), *task.template_fields, "partial_kwargs", "expand_input"}
            fields |= _fields(dag.dag_id, task.task_id, task, names)
    return Shape(frozenset(tasks), frozenset(edges), fields)


def _fields(dag_id: str, task_id: str, subject: object, names: Collection[str]) -> dict[Key, str]:
    return {
        (dag_id, task_id, name): _ADDRESS.sub("", repr(getattr(subject, name, None)))
        for name in names
        if name not in _COMPARED_APART
    }
