"""The one pipeline: read pages of DAGs from a source, gather what each family needs, and judge."""

from __future__ import annotations

import gc
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial, reduce
from itertools import product
from operator import or_

from weave_airflow.allocation.checking import check_allocation
from weave_airflow.checks.data import DATA
from weave_airflow.checks.engine import judge, not_judged
from weave_airflow.checks.rule import Family, Needs
from weave_airflow.engines.connections import Asked, Warehouses
from weave_airflow.lineage.across import Neighbours, faults_among
from weave_airflow.lineage.analyser import Analyser, index_entry
from weave_airflow.lineage.basis import Bases, Basis
from weave_airflow.lineage.beneath import with_beneath
from weave_airflow.lineage.graph import GraphMaker
from weave_airflow.lineage.listing import Uses, list_tables
from weave_airflow.model.across.history import Past
from weave_airflow.model.across.index import Index, IndexedDag
from weave_airflow.model.finding import Outcome, stable_id
from weave_airflow.model.schedule import Namespace
from weave_airflow.model.snapshot import Context, Dag, Ending
from weave_airflow.model.tables import Table
from weave_airflow.scan.protocol import SnapshotPage, Source
from weave_airflow.schedules.cluster import read_namespaces
from weave_airflow.settings import settings
from weave_airflow.sql.script import keeping_trees
from weave_airflow.validation.ahead import Ahead, Earlier
from weave_airflow.validation.compiling import Validator

Progress = Callable[[int, int], None]


class Scanner:
    """A family that needs no index judges each page as it is read, so that only definitions are held."""

    def __init__(self, source: Source, families: Collection[Family], warehouses: Warehouses) -> None:
        self._source, self.warehouses, self._analyser = source, warehouses, Analyser(warehouses)
        self._of_tables = [family for family in families if Needs.TABLES in family.needs]
        self._at_once = {family.name: family for family in families if family not in self._of_tables}
        self._needs = reduce(or_, (family.needs for family in self._of_tables), Needs.TABLES)
        self._analysed: dict[str, Dag] = {}
        self._with_views: dict[str, Dag] = {}
        self._ways_known = 0
        self._graphs = GraphMaker(self._analyser)
        self.bases = Bases(self._analyser, self._graphs)
        self._validator: Validator | None = None
        self._held: list[SnapshotPage] = []
        self.held: set[str] = set()
        self._outcomes: list[Outcome] = []
        # What this scan has found of tables' rows, which is newer than what is stored.
        self.faults: dict[str, frozenset[tuple[str, str]]] = {}
        self.namespaces: Mapping[tuple[str, str], Namespace] = {}
        # By DAG and run, those that a person stopped.
        self.stopped_runs: set[tuple[str, str]] = set()
        self.read(source, self._at_once, holds=Needs.TABLES in _needs_of(families))

    def read(self, source: Source, at_once: Collection[str], *, holds: bool) -> None:
        """Judges its DAGs by those of the families that need no index, and holds them if the others are to."""
        families = [self._at_once[name] for name in at_once]
        needs = reduce(or_, (family.needs for family in families), self._needs if holds else Needs.DEFINITIONS)
        for page in source.pages(needs):
            self.namespaces = read_namespaces(page.dags, self.namespaces)
            self.stopped_runs |= {(d.dag_id, r.run_id) for d in page.dags for r in d.runs if r.ending is Ending.STOPPED}
            context = Context(page.as_of, namespaces=self.namespaces)
            for dag, family in product(page.dags, families):
                self._outcomes.append(outcome := judge(family, dag, context, page.as_of))
                if family.name == DATA.name:
                    self.faults[dag.dag_id] = faults_among(outcome.findings).get(dag.dag_id, frozenset())
            if holds:
                for dag_id, text in page.parses.items():
                    self._analyser.parses[dag_id].recall(text)
                self._held.append(replace(page, dags=tuple(replace(dag, runs=()) for dag in page.dags), parses={}))
                self.held.update(dag.dag_id for dag in page.dags)

    def know(self, identities: Iterable[tuple[str, str]]) -> None:
        for server, identity in identities:
            self.warehouses.know(server, identity)

    def identities_of(self, dag_id: str) -> frozenset[tuple[str, str]]:
        """Only those that its own connections and runs gave, since another DAG's may not hold any more."""
        dag = self._analysed[dag_id]
        every = (script.link.database for task in dag.tasks for script in self._analyser.scripts(dag, task))
        own = frozenset((at.server, stable_id(at.identity)) for at in every if at.identity)
        return own.union(*(task.observed.identities for task in dag.tasks if task.observed))

    def basis_of(self, dag_id: str) -> Basis:
        """`find_tables` comes first."""
        return self.bases.of(self._beneath(self._analysed[dag_id]))

    def find_tables(self) -> dict[str, IndexedDag]:
        """Gives the source's part of the index."""
        entries = {}
        for page in self._held:
            for dag in page.dags:
                try:
                    entries[dag.dag_id] = index_entry(self._analyse(dag), self.warehouses)
                except Exception:  # noqa: BLE001
                    entries[dag.dag_id] = IndexedDag(live=False)
            if not self._of_tables:
                self._keep_parses(page)
        return entries

    def list_tables(self) -> dict[Table, Uses]:
        """`find_tables` comes first."""
        return list_tables(self._analysed.values(), self.warehouses.names_of)

    def list_connections(self) -> list[tuple[Asked, set[Table]]]:
        """Each with the tables that tasks name on its server."""
        self.find_tables()
        warehouses, tables = (
            self.warehouses,
            [task.analysis.tables for dag in self._analysed.values() for task in dag.tasks],
        )
        named = {table for its in tables for table in its.reads | its.changes}
        servers = (
            (each, warehouses.link(each[0], each[1], None, each[2]).database.server) for each in warehouses.asked_for()
        )
        return [(each, {table for table in named if table.server == server}) for each, server in servers]

    def look_ahead(self, index: Index, earlier: Earlier | None) -> Ahead:
        """Has SQL judged against the tables as all the source's DAGs will leave them. `find_tables` comes first."""
        self._validator = Validator(self._analyser, index, self._other, check_allocation)
        self._validator.ahead = Ahead(self._validator, self._analysed.values(), earlier)
        return self._validator.ahead

    def judge(
        self,
        index: Index | None = None,
        progress: Progress = lambda done, total: None,
        is_due: Callable[[Family, str], bool] = lambda family, dag_id: True,
    ) -> list[Outcome]:
        validator = self._validator or Validator(self._analyser, index or Index(), self._other, check_allocation)
        index = validator.index
        self.know(index.identities)
        neighbours, outcomes, done = Neighbours(index, self.warehouses), list(self._outcomes), 0
        for page in self._held:
            due = [(dag, family) for dag, family in product(page.dags, self._of_tables) if is_due(family, dag.dag_id)]
            past = self._past([dag for dag, family in due if Needs.GRAPH in family.needs], page.as_of, neighbours)
            beside = partial(
                neighbours.beside, past=replace(past, faults={**past.faults, **self.faults}), now=page.as_of
            )
            judged = []
            for dag, family in due:
                try:
                    judged.append(self._judge(family, dag, page, validator, beside))
                except Exception as error:  # noqa: BLE001
                    reason = f"reading it crashed ({type(error).__name__})"
                    judged.append(not_judged(family, dag.dag_id, dag.task_ids, page.as_of, reason))
            outcomes += self._source.keep_graphs(judged)
            for dag in page.dags:
                self._with_views.pop(dag.dag_id, None)
            self._keep_parses(page)
            progress(done := done + len(page.dags), len(self.held))
        return outcomes

    def _judge(
        self, family: Family, dag: Dag, page: SnapshotPage, validator: Validator, beside: Callable[[Dag], Dag]
    ) -> Outcome:
        dag = self._beneath(dag) if Needs.VIEWS in family.needs else self._analyse(dag)
        if Needs.COMPILED in family.needs:
            dag = validator.compile(dag)
        context = Context(page.as_of, validator.index)
        if Needs.GRAPH not in family.needs or dag.unreadable:
            return judge(family, dag, context, page.as_of)
        graph = self._graphs.graph_of(dag, page.graphs.get(dag.dag_id))
        return replace(judge(family, beside(dag), context, page.as_of), graph=graph)

    def _past(self, dags: Sequence[Dag], now: datetime, neighbours: Neighbours) -> Past:
        analysed = []
        for dag in dags:
            with suppress(Exception):  # which is told as the DAG is judged
                analysed.append(self._beneath(dag))
        return self._source.past(neighbours.question(analysed, now)) if dags else Past()

    def _analyse(self, dag: Dag) -> Dag:
        if dag.dag_id not in self._analysed:
            with keeping_trees() if Needs.GRAPH in self._needs else nullcontext():
                analysed = self._analysed[dag.dag_id] = self._analyser.analyse(dag)
                if Needs.GRAPH in self._needs and self._analyser.parses[dag.dag_id].has_news:
                    with suppress(Exception):  # it is tried again, where only the graph's family bears that
                        self._graphs.trace(analysed)
            gc.collect(0)  # its statements' trees are cycles, and are freed fastest while the processor has them cached
        return self._analysed[dag.dag_id]

    def _beneath(self, dag: Dag) -> Dag:
        if self._ways_known != (ways := self.warehouses.ways_known):
            self._ways_known, self._with_views = ways, {}
        if dag.dag_id not in self._with_views:
            self._with_views[dag.dag_id] = with_beneath(self._analyse(dag), self.warehouses)
        return self._with_views[dag.dag_id]

    def _other(self, dag_id: str) -> Dag | None:
        dag = self._analysed.get(dag_id) or self._source.definition(dag_id)
        return dag and self._analyse(dag)

    def _keep_parses(self, page: SnapshotPage) -> None:
        parses = self._analyser.parses
        self._source.keep_parses((dag.dag_id, text) for dag in page.dags if (text := parses[dag.dag_id].news()))


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """A scan keeps millions of small values, and searching the older ones for garbage slows it by an eighth."""
    usual = gc.get_threshold()
    gc.set_threshold(20_000, 1000, 100)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def scanning(source: Source, families: Collection[Family], warehouses: Warehouses | None = None) -> Iterator[Scanner]:
    with (
        closing(warehouses or Warehouses(settings().connections)) as warehouses,
        seldom_collecting() if Needs.TABLES in _needs_of(families) else nullcontext(),
    ):
        yield Scanner(source, families, warehouses)


def _needs_of(families: Collection[Family]) -> Needs:
    """A scanner with no family is there to find tables."""
    return reduce(or_, (family.needs for family in families)) if families else Needs.TABLES
