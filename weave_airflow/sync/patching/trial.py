"""Loads a DAG file as it would be with other contents, without writing them anywhere.

A copy elsewhere would have another `__file__`, on which DAG ids, `.sql` files and imports can depend, and a copy
beside the file could be picked up by the DAG processor. Airflow names its loader class outright, so the contents
are substituted there, for the one path. That also passes over any cached bytecode.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING
from unittest.mock import patch

from weave_airflow.checks.order.suggestions import Edge

if TYPE_CHECKING:
    from airflow.sdk import DAG

_ONE_AT_A_TIME = threading.Lock()
# DAG id, task id (empty for the DAG itself), field.
Key = tuple[str, str, str]

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_COMPARED_APART = frozenset({"downstream_task_ids", "task_group"})


class UnsafeError(Exception):
    """Why a patch cannot be trusted, as a clause."""


@dataclass(frozen=True, slots=True)
class Trial:
    file: Path
    # Gives the file's DAGs as Airflow loads them, or raises UnsafeError.
    load: Callable[[], Sequence[DAG]]

    def dags(self, source: bytes, names: Mapping[str, object] | None = None) -> Sequence[DAG]:
        target, usual = self.file.resolve(), SourceFileLoader.exec_module

        def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
            if Path(loader.path).resolve() != target:
                return usual(loader, module)
            vars(module).update(names or {})
            return exec(compile(source, loader.path, "exec", dont_inherit=True), vars(module))

        with _ONE_AT_A_TIME, patch.object(SourceFileLoader, "exec_module", exec_module):
            return self.load()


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
