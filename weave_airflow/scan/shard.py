"""What a task of the `weave` DAG does with its shard. It reads through Weave's routes, and hands on by XCom, sealed."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from weave_airflow.airflow_io.files.duplicate_dag_ids import local_bundles, search_files
from weave_airflow.airflow_io.running import delete_xcom
from weave_airflow.checks.catalogue import FAMILIES
from weave_airflow.checks.rule import Needs
from weave_airflow.model.across.history import Past, Question
from weave_airflow.model.finding import Outcome
from weave_airflow.model.keys import FINDINGS_XCOM_KEY, INDEX_XCOM_KEY
from weave_airflow.model.snapshot import Dag
from weave_airflow.model.tables import Index, IndexPart
from weave_airflow.scan.client import ServerError, TaskClient
from weave_airflow.scan.protocol import Failure, NewParses, Plan, Publication, Shard, SnapshotPage, Source
from weave_airflow.scan.scanner import scanning


@dataclass
class ServerSource(Source):
    server: TaskClient
    shard: Mapping[str, int]
    # What the task's log is to say.
    remarks: list[str]

    def pages(self, needs: Needs) -> Iterator[SnapshotPage]:
        after: str | None = ""
        while after is not None:
            page = self.server.get("/internal/snapshot", SnapshotPage, after=after, needs=needs.value, **self.shard)
            yield page
            gc.collect(1)  # each answer's bytes are in a cycle, and a scan seldom collects
            after = page.next_after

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


def find_tables(ti: Any, source: ServerSource) -> None:
    """The first shard also searches the files for a DAG id that is used twice."""
    with scanning(source, ()) as scanner:
        entries = scanner.find_tables()
    own = ti.bundle_instance if source.shard["number"] == 0 else None
    part = IndexPart(entries, search_files({own.name: own.path} | local_bundles()) if own else None)
    ti.xcom_push(INDEX_XCOM_KEY, source.server.seal.close(part, IndexPart))


def judge_shard(
    ti: Any, source: ServerSource, family: str, finders: Sequence[str] = (), *, may_wait: bool = False
) -> bool:
    """`finders` are the tasks that left the index. False if it has left nothing, to try a cluster again."""
    seal, shards = source.server.seal, range(source.shard["of"])
    pushed = [ti.xcom_pull(task_id, key=INDEX_XCOM_KEY, map_indexes=number) for task_id in finders for number in shards]
    parts = [part for sealed in pushed if (part := seal.open(sealed, IndexPart))]
    index = Index(parts, None if len(parts) == len(shards) else "this scan could not find every DAG's tables")
    with scanning(source, [FAMILIES[family]]) as scanner:
        if may_wait and any(each.may_recover for each in scanner.namespaces.values()):
            source.remarks.append("A cluster did not answer. Trying again later.")
            return False
        ti.xcom_push(FINDINGS_XCOM_KEY, seal.close(scanner.judge(index), list[Outcome]))
    source.remarks.append("The findings are in XCom, sealed.")
    return True


def publish(ti: Any, server: TaskClient, plan: Plan, families: Mapping[str, str], finders: Sequence[str]) -> int:
    """`families` is by the id of each check task. It says how many shards left nothing."""
    outcomes, failures, left = (
        list[Outcome](),
        [],
        [(INDEX_XCOM_KEY, t, n) for t in finders for n in range(plan.shards)],
    )
    for task_id, number in product(families, range(plan.shards)):
        if (sealed := ti.xcom_pull(task_id, key=FINDINGS_XCOM_KEY, map_indexes=number)) is not None:
            left.append((FINDINGS_XCOM_KEY, task_id, number))
        if (opened := server.seal.open(sealed, list[Outcome])) is None:
            failures.append(Failure(families[task_id], Shard(number, plan.shards)))
        outcomes += opened or ()
    server.post("/internal/publish", Publication(plan.started_at, tuple(outcomes), tuple(failures)), int)
    for each in left:
        delete_xcom(ti, *each)
    return len(failures)
