"""The one pipeline: read pages of DAGs from a source, gather what each family needs, and judge."""

from __future__ import annotations

import gc
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import datetime
from functools import reduce
from operator import or_

from weave_airflow.allocation.checking import check_allocation
from weave_airflow.checks.engine import judge, not_judged
from weave_airflow.checks.rule import Family, Needs
from weave_airflow.engines.connections import Warehouses
from weave_airflow.engines.interface import Engine
from weave_airflow.lineage.analyser import Analyser, index_entry
from weave_airflow.lineage.beneath import with_beneath
from weave_airflow.lineage.listing import Uses, list_tables
from weave_airflow.model.finding import Outcome, TableUse
from weave_airflow.model.schedule import Namespace
from weave_airflow.model.snapshot import Context, Dag, Ending
from weave_airflow.model.tables import Index, IndexedDag, Table
from weave_airflow.scan.protocol import SnapshotPage, Source
from weave_airflow.schedules.cluster import read_namespaces
from weave_airflow.settings import settings
from weave_airflow.validation.compiling import Validator

Progress = Callable[[int, int], None]


class Scanner:
    """A family that needs no index judges each page as it is read, so that only definitions are held."""

    def __init__(self, source: Source, families: Collection[Family], warehouses: Warehouses) -> None:
        self._source, self._analyser = source, Analyser(warehouses)
        self._of_tables = [family for family in families if Needs.TABLES in family.needs]
        self._analysed: dict[str, Dag] = {}
        self._held: list[SnapshotPage] = []
        self._outcomes: list[Outcome] = []
        self.namespaces: Mapping[tuple[str, str], Namespace] = {}
        # By DAG and run, those that a person stopped.
        self.stopped_runs: set[tuple[str, str]] = set()
        at_once = [family for family in families if family not in self._of_tables]
        needs = _needs_of(families)
        for page in source.pages(needs):
            self.namespaces = read_namespaces(page.dags, self.namespaces)
            self.stopped_runs |= {(d.dag_id, r.run_id) for d in page.dags for r in d.runs if r.ending is Ending.STOPPED}
            context = Context(page.as_of, namespaces=self.namespaces)
            self._outcomes += [judge(family, dag, context, page.as_of) for dag in page.dags for family in at_once]
            if Needs.TABLES in needs:
                for dag_id, text in page.parses.items():
                    self._analyser.parses[dag_id].recall(text)
                self._held.append(replace(page, dags=tuple(replace(dag, runs=()) for dag in page.dags), parses={}))

    def find_tables(self) -> dict[str, IndexedDag]:
        """Gives the source's part of the index."""
        entries = {}
        for page in self._held:
            for dag in page.dags:
                try:
                    entries[dag.dag_id] = index_entry(self._analyse(dag))
                except Exception:  # noqa: BLE001
                    entries[dag.dag_id] = IndexedDag(live=False)
            if not self._of_tables:
                self._keep_parses(page)
        return entries

    def list_tables(self) -> dict[Table, Uses]:
        self.find_tables()
        return list_tables(self._analysed.values(), self._analyser.warehouses.twins)

    def judge(self, index: Index | None = None, progress: Progress = lambda done, total: None) -> list[Outcome]:
        validator = Validator(self._analyser, index or Index(), self._other, check_allocation)
        outcomes, done = list(self._outcomes), 0
        for page in self._held:
            outcomes += [
                self._judge(family, dag, page.as_of, validator) for dag in page.dags for family in self._of_tables
            ]
            self._keep_parses(page)
            progress(done := done + len(page.dags), sum(len(each.dags) for each in self._held))
        return outcomes

    def _judge(self, family: Family, dag: Dag, as_of: datetime, validator: Validator) -> Outcome:
        try:
            dag = self._analyse(dag)
            if Needs.COMPILED in family.needs:
                dag = validator.compile(dag)
            if Needs.VIEWS in family.needs:
                dag = with_beneath(dag, self._analyser.warehouses)
        except Exception as error:  # noqa: BLE001
            return not_judged(family, dag.dag_id, dag.task_ids, as_of, f"reading it crashed ({type(error).__name__})")
        outcome = judge(family, dag, Context(as_of, validator.index), as_of)
        return replace(outcome, uses=_uses(dag)) if Needs.VIEWS in family.needs else outcome

    def _analyse(self, dag: Dag) -> Dag:
        if dag.dag_id not in self._analysed:
            self._analysed[dag.dag_id] = self._analyser.analyse(dag)
        return self._analysed[dag.dag_id]

    def _other(self, dag_id: str) -> Dag | None:
        dag = self._analysed.get(dag_id) or self._source.definition(dag_id)
        return dag and self._analyse(dag)

    def _keep_parses(self, page: SnapshotPage) -> None:
        parses = self._analyser.parses
        self._source.keep_parses((dag.dag_id, text) for dag in page.dags if (text := parses[dag.dag_id].news()))


@contextmanager
def scanning(
    source: Source, families: Collection[Family], *, offline: bool = False, fallback: Engine | None = None
) -> Iterator[Scanner]:
    with (
        closing(Warehouses(settings().connections, offline=offline, fallback=fallback)) as warehouses,
        ExitStack() as stack,
    ):
        if Needs.TABLES in _needs_of(families):
            # A scan keeps millions of small values, and searching the older ones for garbage slows it by an eighth.
            stack.callback(gc.set_threshold, *gc.get_threshold())
            gc.set_threshold(gc.get_threshold()[0], 1000, 100)
        yield Scanner(source, families, warehouses)


def _needs_of(families: Collection[Family]) -> Needs:
    """A scanner with no family is there to find tables."""
    return reduce(or_, (family.needs for family in families)) if families else Needs.TABLES


def _uses(dag: Dag) -> tuple[TableUse, ...]:
    return tuple(
        TableUse(task.task_id, table.id, writes)
        for task in (() if dag.stale else dag.tasks)
        for writes, tables in ((False, task.analysis.tables.reads), (True, task.analysis.tables.writes))
        for table in tables.union(*(task.analysis.beneath.get(each, ()) for each in tables))
    )
