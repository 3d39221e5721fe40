"""What a task of the `weave` DAG does with its shard. It reads through Weave's routes, and hands on by XCom, sealed."""

from __future__ import annotations

import gc
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from weave_airflow.airflow_io.files.duplicate_dag_ids import local_bundles, search_files
from weave_airflow.airflow_io.running import delete_xcom
from weave_airflow.checks.catalogue import FAMILIES
from weave_airflow.checks.rule import Needs
from weave_airflow.model.across.history import Past, Question
from weave_airflow.model.finding import Outcome
from weave_airflow.model.keys import FINDINGS_XCOM_KEY, FULL_CONF_KEY, NEW_CONF_KEY, SCAN_DAG_ID
from weave_airflow.model.snapshot import Dag
from weave_airflow.parts import in_parts
from weave_airflow.scan.client import ServerError, TaskClient
from weave_airflow.scan.keeping.keeper import keeping
from weave_airflow.scan.protocol import (
    PAGE_SIZE,
    PAGE_SIZE_WITH_RUNS,
    Failure,
    KeptSource,
    KnownPage,
    Learnt,
    NewParses,
    Plan,
    Publication,
    Shard,
    SnapshotPage,
    Sought,
    Survey,
    Verdicts,
    Wanted,
)
from weave_airflow.settings import settings

# Airflow's default [core] max_map_length is 1,024.
MOST_SHARDS = 256
# The outcomes that `publish` gathers before it sends them on.
_MOST_HELD = 1500
# After this long, the warehouses that are left are asked by the shards, side by side.
_PLANNING_SECONDS = 120
# More ids than this may not fit a request.
_MOST_NAMED = 500


@dataclass
class ServerSource(KeptSource):
    server: TaskClient
    shard: Shard
    # What the task's log is to say.
    remarks: list[str]
    # The run's.
    conf: Mapping[str, Any]
    dag_ids: tuple[str, ...] = ()

    @property
    def is_full(self) -> bool:
        return bool(self.conf.get(FULL_CONF_KEY))

    def only(self, dag_ids: Collection[str]) -> ServerSource:
        return replace(self, dag_ids=tuple(dag_ids))

    def pages(self, needs: Needs) -> Iterator[SnapshotPage]:
        size = PAGE_SIZE_WITH_RUNS if Needs.RUNS in needs else PAGE_SIZE
        for part in in_parts(self.dag_ids, size):
            yield self.server.post("/internal/snapshot", Wanted(part, needs=needs.value), SnapshotPage)
            gc.collect(1)  # each answer's bytes are in a cycle, and a scan seldom collects

    def survey(self, dag_ids: Collection[str] | None) -> Survey:
        if dag_ids is None:
            return self.server.post("/internal/survey", Wanted(None, self.shard), Survey)
        parts = [self.server.post("/internal/survey", Wanted(each), Survey) for each in in_parts(dag_ids, _MOST_NAMED)]
        return replace(parts[0], dags={dag_id: stamps for part in parts for dag_id, stamps in part.dags.items()})

    def known_page(self, after: str) -> KnownPage:
        return self.server.get("/internal/known", KnownPage, after=after)

    def known_part(self, sought: Sought) -> KnownPage:
        return self.server.post("/internal/known-part", sought, KnownPage)

    def keep_known(self, learnt: Learnt) -> None:
        self.server.post("/internal/learnt", learnt, type(None))

    def definition(self, dag_id: str) -> Dag:
        return self.server.get("/internal/definition", Dag, dag_id=dag_id)

    def past(self, question: Question) -> Past:
        return self.server.post("/internal/past", question, Past)

    def keep_parses(self, by_dag: Iterable[tuple[str, str]]) -> None:
        try:
            if new := dict(by_dag):
                self.server.post("/internal/parses", NewParses(new), type(None))
        except ServerError as error:
            self.remarks.append(f"The next scan will parse this SQL again. {error}")


def plan(ti: Any, source: ServerSource, names: Collection[str]) -> Plan:
    """Finds what has changed, and settles those of the named families that have nothing to judge.

    A scan changes the `weave` DAG's own history, so that is judged here. So is up to a shard of new versions, if the
    run is for them alone: other tasks would take longer to start. Should that fail, the next try leaves them to those.
    """
    families = [family for name, family in FAMILIES.items() if name in names]
    with keeping(source, families, is_full=source.is_full) as keeper:
        own = ti.bundle_instance
        keeper.note_files(search_files({own.name: own.path} | local_bundles()))
        keeper.recall(keeper.dag_ids)
        is_for_new = source.conf.get(NEW_CONF_KEY) and ti.try_number == 1
        if is_for_new and len(scope := keeper.redefined()) <= settings().shard_size:
            keeper.learn(learnt := scope)
            settled, most, has_tables_to_find = families, 0, False
        else:
            outdated, scope = keeper.outdated(_PLANNING_SECONDS), keeper.dag_ids
            if has_tables_to_find := source.is_full or len(outdated) > settings().shard_size:
                keeper.await_others(outdated)
                learnt = []
                families = [family for family in families if Needs.TABLES not in family.needs]
            else:
                keeper.learn(learnt := outdated)
            due = {name: set(its) - {SCAN_DAG_ID} for name, its in keeper.due(families).items()}
            settled = [family for family in families if not (due[family.name] or source.is_full)]
            most = len(scope) if has_tables_to_find else max(map(len, due.values()), default=0)
        verdicts = keeper.judge(settled, scope)
    source.server.post("/internal/publish", Publication(keeper.as_of, verdicts.outcomes, (), verdicts.confirmed), int)
    # Not sooner, or another try would take these for done.
    keeper.keep(learnt)
    shards = min(math.ceil(most / settings().shard_size), MOST_SHARDS)
    return Plan(keeper.as_of, shards, has_tables_to_find, tuple(family.name for family in settled))


def find_tables(source: ServerSource) -> None:
    with keeping(source, ()) as keeper:
        keeper.recall_part()
        keeper.learn(awaited := keeper.awaited())
        keeper.keep(awaited)


def judge_shard(ti: Any, source: ServerSource, name: str, *, may_wait: bool = False) -> bool:
    """False if it has left nothing, to try a cluster again."""
    with keeping(source, families := [FAMILIES[name]], is_full=source.is_full) as keeper:
        if Needs.TABLES in families[0].needs:
            keeper.recall_part()
        verdicts = keeper.judge(families, keeper.dag_ids)
    if may_wait and any(each.may_recover for each in keeper.scanner.namespaces.values()):
        source.remarks.append("A cluster did not answer. Trying again later.")
        return False
    ti.xcom_push(FINDINGS_XCOM_KEY, source.server.seal.close(verdicts, Verdicts))
    source.remarks.append("The findings are in XCom, sealed.")
    return True


def publish(ti: Any, server: TaskClient, plan: Plan, families: Mapping[str, str]) -> int:
    """`families` is by the id of each check task. It says how many shards left nothing."""
    outcomes, failures, left = list[Outcome](), [], []
    confirmed: dict[str, dict[str, str]] = {name: {} for name in families.values()}
    for number, (task_id, name) in product(range(plan.shards), families.items()):
        if len(outcomes) >= _MOST_HELD:
            server.post("/internal/publish", Publication(plan.started_at, tuple(outcomes), is_part=True), int)
            outcomes.clear()
        if (sealed := ti.xcom_pull(task_id, key=FINDINGS_XCOM_KEY, map_indexes=number)) is not None:
            left.append((FINDINGS_XCOM_KEY, task_id, number))
        if opened := server.seal.open(sealed, Verdicts):
            outcomes += opened.outcomes
            confirmed[name] |= opened.confirmed[name]
        elif name not in plan.settled:
            failures.append(Failure(name, Shard(number, plan.shards)))
    server.post("/internal/publish", Publication(plan.started_at, tuple(outcomes), tuple(failures), confirmed), int)
    for each in left:
        delete_xcom(ti, *each)
    return len(failures)
