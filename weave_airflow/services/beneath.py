"""Finds which other tables hold the rows of those that a DAG's tasks use."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from weave_airflow.model.snapshot import Dag, Task
from weave_airflow.model.study import Doubt
from weave_airflow.model.tables import Table
from weave_airflow.warehouse.connections import Warehouses
from weave_airflow.warehouse.link import DoubtError


def with_beneath(dag: Dag, warehouses: Warehouses) -> Dag:
    """Of a DAG that has been studied. A view that one of its tasks defines counts as it will be, and as it is."""
    views = {view: shown for task in dag.tasks for view, shown in task.study.views.items()}
    return replace(dag, tasks=tuple(_of_task(task, views, warehouses) for task in dag.tasks))


def _of_task(task: Task, views: Mapping[Table, frozenset[Table]], warehouses: Warehouses) -> Task:
    tables, beneath, unseen = task.study.tables, {}, None
    for table in tables.reads | tables.writes | tables.clears:
        found, waiting = {table}, [table]
        while waiting:
            above = waiting.pop()
            below = {*warehouses.twins(above), *views.get(above, ())}
            try:
                below |= _in_catalogue(above, warehouses)
            except DoubtError as error:
                unseen = error.doubt
            waiting += below - found
            found |= below
        if len(found) > 1:
            beneath[table] = frozenset(found - {table})
    return replace(task, study=replace(task.study, beneath=beneath, unseen=unseen)) if beneath or unseen else task


def _in_catalogue(table: Table, warehouses: Warehouses) -> set[Table]:
    link = warehouses.reaching(table)
    if link is None:
        return set()
    if (below := link.catalogue.directly_beneath(table)) is None:
        raise DoubtError(Doubt(f'Weave could not read the definition of the view "{table.label}"'))
    return below
