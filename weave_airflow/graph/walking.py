"""The tasks before and after a task, by the tables between them, among the DAGs that a reader may see."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from sqlalchemy import select
from sqlalchemy.orm import Session

from weave_airflow.checks.causes.links import TaskKey
from weave_airflow.db.tables import node, table_use

MOST_TASKS = 200


@dataclass(frozen=True, slots=True)
class Input:
    table_id: str
    label: str
    writers: tuple[TaskKey, ...]


def inputs_of(session: Session, dag_id: str, task_ids: Collection[str], visible: Collection[str]) -> list[Input]:
    """Those that another task writes."""
    use = table_use.c
    read = select(use.table_id).where(use.dag_id == dag_id, use.task_id.in_(task_ids), ~use.writes)
    writing = select(node.c.label, node.c.id, use.dag_id, use.task_id).join(table_use, use.table_id == node.c.id)
    writers = defaultdict(list)
    for row in session.execute(writing.where(use.writes, use.table_id.in_(read), use.dag_id.in_(visible))):
        if row.dag_id != dag_id or row.task_id not in task_ids:
            writers[row.label, row.id].append((row.dag_id, row.task_id))
    return [Input(table_id, label, tuple(its)) for (label, table_id), its in sorted(writers.items())]


def from_there_on(session: Session, first: TaskKey, table_id: str, visible: Collection[str]) -> list[TaskKey]:
    """The table's writer and whatever is made from it, each after those whose tables it reads. Up to MOST_TASKS + 1."""
    use = table_use.c
    writers: dict[str, set[TaskKey]] = defaultdict(set, {table_id: {first}})
    reads: dict[TaskKey, set[str]] = {first: set()}
    tables = {table_id}
    while tables and len(reads) <= MOST_TASKS:
        readers = select(use.dag_id, use.task_id, use.table_id).where(use.table_id.in_(tables), ~use.writes)
        new = set()
        for row in sorted(session.execute(readers.where(use.dag_id.in_(visible)))):
            if (task := (row.dag_id, row.task_id)) not in reads and len(reads) <= MOST_TASKS:
                new.add(task)
                reads[task] = set()
            if task in reads and task != first:
                reads[task].add(row.table_id)
        known = set(writers)
        for row in session.execute(select(table_use).where(use.dag_id.in_({dag_id for dag_id, _ in new}), use.writes)):
            if (row.dag_id, row.task_id) in new:
                writers[row.table_id].add((row.dag_id, row.task_id))
        tables = set(writers) - known
    after = {task: sorted({w for table in its for w in writers[table]} - {task}) for task, its in reads.items()}
    try:
        return list(TopologicalSorter(after).static_order())
    except CycleError:
        return list(reads)  # nearest first
