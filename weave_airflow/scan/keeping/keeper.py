"""A scan that judges only the verdicts whose fingerprints differ, and confirms the others."""

from __future__ import annotations

import math
import time
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache

from weave_airflow.checks.engine import is_a_crash
from weave_airflow.checks.rule import Family, Needs
from weave_airflow.engines.connections import Warehouses
from weave_airflow.lineage.basis import Basis
from weave_airflow.model.across.index import FileSearch, Index, IndexedDag
from weave_airflow.model.finding import Outcome, fingerprint
from weave_airflow.model.tables import Table
from weave_airflow.parts import in_parts
from weave_airflow.scan.keeping.fingerprints import Fingerprints, Known
from weave_airflow.scan.keeping.knowledge import Knowledge
from weave_airflow.scan.protocol import KeptSource, KnownRow, Learnt, Survey, Verdicts
from weave_airflow.scan.scanner import Progress, Scanner, scanning
from weave_airflow.settings import settings

# For what no fingerprint takes in, such as a driver's version. Each DAG has its own time, from half of this up.
LONGEST_KEPT = timedelta(days=7)
# By family and DAG.
Prints = Mapping[str, Mapping[str, str | None]]


@dataclass(frozen=True, slots=True)
class News:
    """What one process of a scan has found that the others need."""

    known: Mapping[str, Known]
    faults: Mapping[str, frozenset[tuple[str, str]]]


class Keeper:
    """It covers the DAGs of its source. `is_full` has it trust nothing that is stored."""

    def __init__(self, source: KeptSource, scanner: Scanner, survey: Survey, *, is_full: bool) -> None:
        self._source, self.scanner, self._is_full = source, scanner, is_full
        self._survey = survey
        self.as_of, self.dag_ids = self._survey.as_of, sorted(self._survey.dags)
        self._knowledge = Knowledge(source, self._meet)
        self._known = self._knowledge.known
        self._prints = Fingerprints(self._survey, self._known, Index())
        self._judged_at_once: set[tuple[str, str]] = set()

    def recall(self, present: Collection[str]) -> None:
        """Reads what is known of these DAGs' tables, which are all the deployment's."""
        if not self._is_full:  # or else it is all about to be worked out again
            self._knowledge.recall(present)

    def recall_part(self) -> None:
        """The same for a shard, which reads only what bears on its own DAGs."""
        self._knowledge.recall_part(self.dag_ids)

    def news(self, dag_ids: Collection[str]) -> News:
        return News({dag_id: self._known[dag_id] for dag_id in dag_ids}, self.scanner.faults)

    def take_in(self, news: News) -> None:
        self._knowledge.take_in(news.known)
        self.scanner.faults |= news.faults

    def _meet(self, known: Known) -> None:
        self.scanner.bases.offer(known.basis)
        self.scanner.know(known.entry.identities)

    def awaited(self) -> list[str]:
        return [dag_id for dag_id in self.dag_ids if dag_id not in self._known]

    def redefined(self) -> list[str]:
        """Those whose definitions, or observed tables, are not the ones that are known."""
        sources = {dag_id: known.source for dag_id, known in self._known.items()}
        return [each for each in self.dag_ids if sources.get(each) != self._prints.source(self._survey.dags[each])]

    def outdated(self, seconds: float = math.inf) -> list[str]:
        """It asks for Variables and catalogues. What there is no time to ask about is taken to have changed."""
        redefined, until = set(self.redefined()), time.monotonic() + seconds
        return [
            each
            for each in self.dag_ids
            if self._is_full or each in redefined or time.monotonic() > until or not self._holds(each)
        ]

    def await_others(self, dag_ids: Collection[str]) -> None:
        """Leaves these to other tasks. Until they are done, the index is incomplete."""
        self._source.keep_known(Learnt({each: KnownRow(self._survey.dags[each].version_at) for each in dag_ids}))

    def survey_of(self, dag_ids: Collection[str]) -> Survey:
        return replace(self._survey, dags={each: self._survey.dags[each] for each in dag_ids})

    def note_files(self, files: FileSearch) -> None:
        if files != self._survey.files:
            self._survey = replace(self._survey, files=files)
            self._source.keep_known(Learnt({}, files))

    def learn(self, dag_ids: Collection[str], families: Sequence[Family] = (), scope: Collection[str] = ()) -> None:
        """Works out these DAGs' tables. Meanwhile it judges what is due in `scope` of the families that need none."""
        self._read(self._of(families, scope, with_tables=False), dag_ids)
        for dag_id, entry in self.scanner.find_tables().items():
            self._knowledge.note(dag_id, self._worked_out(dag_id, entry))

    def keep(self, dag_ids: Collection[str]) -> None:
        """Stores what it has learnt."""
        for part in in_parts(dag_ids, 1000):
            rows = {each: self._knowledge.row_of(each, self._survey.dags[each].version_at) for each in part}
            self._source.keep_known(Learnt(rows))

    def due(self, families: Sequence[Family]) -> dict[str, list[str]]:
        """By family."""
        self._index(families, self.dag_ids)
        return {name: self._due(name, its) for name, its in self._of(families, self.dag_ids).items()}

    def judge(
        self, families: Sequence[Family], scope: Collection[str], progress: Progress = lambda *_: None
    ) -> Verdicts:
        index = self._index(families, scope)
        prints = self._of(families, scope)
        due = {name: set(self._due(name, its)) for name, its in prints.items()}
        of_tables = {family.name: family for family in families if Needs.TABLES in family.needs}
        self._read(
            {name: its for name, its in prints.items() if name not in of_tables},
            set[str]().union(*map(due.__getitem__, of_tables)),
        )
        outcomes = self.scanner.judge(index, progress, lambda family, dag_id: dag_id in due.get(family.name, ()))
        holds = cache(self._holds)

        def kept(outcome: Outcome) -> Outcome:
            """Not if a warehouse has changed, or gone away, since its fingerprint was taken."""
            its = prints[outcome.family][outcome.dag_id]
            if its is None or outcome.failed or any(map(is_a_crash, outcome.findings)):
                return outcome
            if outcome.family in of_tables and not all(map(holds, self._prints.consulted(outcome.dag_id))):
                return outcome
            # A table that was being made again just then has its old stamp back, so a refusal must be seen twice.
            if outcome.family in of_tables and Needs.COMPILED in of_tables[outcome.family].needs:
                once, held = fingerprint(its, "once"), self._survey.dags[outcome.dag_id].held.get(outcome.family)
                its = once if held != once and any(each.task_id for each in outcome.findings) else its
            latest = outcome.as_of + LONGEST_KEPT * (1 - zlib.crc32(outcome.dag_id.encode()) / 2**33)
            return replace(outcome, fingerprint=its, expires_at=min(latest, outcome.expires_at or latest))

        confirmed = {name: {d: p for d, p in its.items() if p and d not in due[name]} for name, its in prints.items()}
        return Verdicts(tuple(map(kept, outcomes)), confirmed)

    def _index(self, families: Sequence[Family], scope: Collection[str]) -> Index:
        index = self._knowledge.index(self._survey.files)
        self._prints = Fingerprints(self._survey, self._known, index)
        if self._knowledge.is_partial:
            keys = self._knowledge.fetch_near(index, scope, self._survey.lost)
            self.scanner.warehouses.wanted_names = {Table.of_key(key).name for key in keys}
        if any(Needs.GRAPH in family.needs for family in families):
            neighbours = set[str]().union(*map(self._prints.neighbours, scope))
            if others := neighbours.difference(self._survey.dags) & self._known.keys():
                self._survey = replace(self._survey, dags={**self._source.survey(others).dags, **self._survey.dags})
                self._prints = Fingerprints(self._survey, self._known, index)
        return index

    def _of(self, families: Sequence[Family], scope: Collection[str], *, with_tables: bool = True) -> Prints:
        chosen = (family for family in families if with_tables or Needs.TABLES not in family.needs)
        return {family.name: {each: self._prints.of(family, each) for each in scope} for family in chosen}

    def _due(self, family: str, prints: Mapping[str, str | None]) -> list[str]:
        dags = self._survey.dags
        return [
            each for each, its in prints.items() if self._is_full or its is None or dags[each].held.get(family) != its
        ]

    def _read(self, at_once: Prints, for_tables: Collection[str]) -> None:
        """Reads each DAG once, with no more than it needs."""
        wanted: dict[str, list[str]] = defaultdict(list)
        for name, its in at_once.items():
            for dag_id in self._due(name, its):
                if (name, dag_id) not in self._judged_at_once:
                    self._judged_at_once.add((name, dag_id))
                    wanted[dag_id].append(name)
        to_hold, alike = set(for_tables) - self.scanner.held, defaultdict(list)
        for dag_id in sorted(to_hold.union(wanted)):
            alike[tuple(wanted[dag_id]), dag_id in to_hold].append(dag_id)
        for (names, holds), dag_ids in alike.items():
            self.scanner.read(self._source.only(dag_ids), names, holds=holds)

    def _worked_out(self, dag_id: str, entry: IndexedDag) -> Known:
        source = self._prints.source(self._survey.dags[dag_id])
        with suppress(Exception):  # which is told as the DAG is judged
            basis = self.scanner.basis_of(dag_id)
            entry = replace(entry, identities=self.scanner.identities_of(dag_id))
            return Known(entry, basis, source, self.scanner.bases.state(basis))
        return Known(entry, Basis(), source, None)

    def _holds(self, dag_id: str) -> bool:
        known = self._known[dag_id]
        return known.state is not None and known.state == self.scanner.bases.state(known.basis)


@contextmanager
def keeping(
    source: KeptSource, families: Sequence[Family], *, is_full: bool = False, survey: Survey | None = None
) -> Iterator[Keeper]:
    """`survey` is one of the source's DAGs that has been made already."""
    warehouses = Warehouses(settings().connections)
    warehouses.reads_stamps = True
    with scanning(source.only(()), families, warehouses) as scanner:
        yield Keeper(source, scanner, survey or source.survey(None), is_full=is_full)
