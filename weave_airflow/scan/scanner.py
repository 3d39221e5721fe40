"""Judges DAGs by a family, first gathering what that family needs. Tasks and commands share it."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime

from weave_airflow.checks.catalogue import FAMILIES
from weave_airflow.checks.configuration import CONFIGURATION
from weave_airflow.checks.engine import judge, not_judged
from weave_airflow.checks.order import ORDER
from weave_airflow.engines.connections import Warehouses
from weave_airflow.lineage.beneath import with_beneath
from weave_airflow.lineage.reading import Analyser, index_entries
from weave_airflow.model.finding import Outcome, TableUse
from weave_airflow.model.schedule import Namespace
from weave_airflow.model.snapshot import Context, Dag, Task
from weave_airflow.model.tables import Index, IndexedDag
from weave_airflow.settings import settings
from weave_airflow.validation.compiling import Validator

# The families that need every DAG's tables, and no run history.
OF_TABLES = (CONFIGURATION.name, ORDER.name)


class Scanner:
    """Holds the warehouse connections, and what has been parsed, for one scan or one shard of it."""

    def __init__(self, warehouses: Warehouses, fetch: Callable[[str], Dag | None]) -> None:
        self._analyser = Analyser(warehouses)
        self._fetch = fetch
        self._analysed: dict[str, Dag] = {}
        self.use_index(Index())

    def use_index(self, index: Index) -> None:
        self._index = index
        self._validator = Validator(self._analyser, index, self._other)

    def recall(self, parses: Mapping[str, str]) -> None:
        for dag_id, text in parses.items():
            self._analyser.parses[dag_id].recall(text)

    def new_parses(self, dags: Iterable[Dag]) -> dict[str, str]:
        return {dag.dag_id: text for dag in dags if (text := self._analyser.parses[dag.dag_id].news())}

    def index_entries(self, dags: Iterable[Dag]) -> dict[str, IndexedDag]:
        entries: dict[str, IndexedDag] = {}
        for dag in dags:
            try:
                entries |= index_entries([self._analyse(dag)])
            except Exception:  # noqa: BLE001
                entries[dag.dag_id] = IndexedDag(live=False)
        return entries

    def judge(
        self, family_name: str, dag: Dag, as_of: datetime, namespaces: Mapping[tuple[str, str], Namespace] | None = None
    ) -> Outcome:
        family = FAMILIES[family_name]
        try:
            if family_name in OF_TABLES:
                dag = self._analyse(dag)
            if family is CONFIGURATION:
                dag = self._validator.compile(dag)
            elif family is ORDER:
                dag = with_beneath(dag, self._analyser.warehouses)
        except Exception as error:  # noqa: BLE001
            return not_judged(family, dag.dag_id, dag.task_ids, as_of, f"reading it crashed ({type(error).__name__})")
        outcome = judge(family, dag, Context(as_of, self._index, namespaces or {}), as_of)
        return replace(outcome, uses=_uses(dag)) if family is ORDER else outcome

    def _analyse(self, dag: Dag) -> Dag:
        if dag.dag_id not in self._analysed:
            analysed = self._analyser.analyse(dag)
            self._analysed[dag.dag_id] = replace(analysed, tasks=tuple(map(_with_observed, analysed.tasks)))
        return self._analysed[dag.dag_id]

    def _other(self, dag_id: str) -> Dag | None:
        dag = self._analysed.get(dag_id) or self._fetch(dag_id)
        return self._analyse(dag) if dag else None


def _with_observed(task: Task) -> Task:
    """Its gap stays, since hooks show only part of what code does."""
    if task.observed is None or task.analysis.tables.incomplete_reason is None:
        return task
    # Its SQL is not at hand, so no stand-in can be made from it.
    seen = replace(task.observed, shapes=frozenset(), makes=frozenset())
    return replace(task, analysis=replace(task.analysis, tables=task.analysis.tables.together_with(seen)))


def _uses(dag: Dag) -> tuple[TableUse, ...]:
    return tuple(
        TableUse(task.task_id, table.id, writes)
        for task in (() if dag.stale else dag.tasks)
        for writes, tables in ((False, task.analysis.tables.reads), (True, task.analysis.tables.writes))
        for table in tables.union(*(task.analysis.beneath.get(each, ()) for each in tables))
    )


@contextmanager
def bench(
    fetch: Callable[[str], Dag | None] = lambda dag_id: None, *, offline: bool = False, dialect: str | None = None
) -> Iterator[Scanner]:
    warehouses = Warehouses(settings().connections, offline=offline, dialect=dialect)
    # A scan keeps millions of small values, and by default a fifth of its time goes on searching them for garbage.
    # The youngest are searched as often as ever, since parse trees are cheapest to free while they are fresh.
    usual = gc.get_threshold()
    gc.set_threshold(usual[0], 1000, 100)
    try:
        yield Scanner(warehouses, fetch)
    finally:
        gc.set_threshold(*usual)
        warehouses.close()
