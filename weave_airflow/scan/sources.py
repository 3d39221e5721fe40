"""A whole scan in one process."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from sqlalchemy.orm import Session

from weave_airflow.airflow_io.files.duplicate_dag_ids import local_bundles, search_files
from weave_airflow.checks.catalogue import FAMILIES
from weave_airflow.model.finding import Outcome
from weave_airflow.model.snapshot import Dag
from weave_airflow.model.tables import Index, IndexedDag, IndexPart
from weave_airflow.scan import parse_store
from weave_airflow.scan.publishing import PAGE_SIZE
from weave_airflow.scan.scanner import OF_TABLES, bench
from weave_airflow.scan.snapshot import list_dag_ids, snapshot
from weave_airflow.schedules.cluster import read_namespaces


def judge_deployment(session: Session, now: datetime, progress: Callable[[int, int], None]) -> list[Outcome]:
    dag_ids = list_dag_ids(session, now)
    pages = [dag_ids[start : start + PAGE_SIZE] for start in range(0, len(dag_ids), PAGE_SIZE)]
    outcomes, definitions, entries = list[Outcome](), list[list[Dag]](), dict[str, IndexedDag]()
    with bench() as judge:
        for page in pages:
            dags = snapshot(session, page, now, schedules=True)
            judge.recall(parse_store.load(session, page))
            session.commit()  # the warehouse may be slow, and a transaction should not wait on it
            namespaces = read_namespaces(dags)
            outcomes += [judge.judge(f, dag, now, namespaces) for dag in dags for f in FAMILIES if f not in OF_TABLES]
            definitions.append([replace(dag, runs=()) for dag in dags])
            entries |= judge.index_entries(definitions[-1])
            progress(len(entries) // 2, len(dag_ids))
        judge.use_index(Index([IndexPart(entries, search_files(local_bundles()))]))
        for number, its in enumerate(definitions):
            outcomes += [judge.judge(family, dag, now) for dag in its for family in OF_TABLES]
            parse_store.save(session, judge.new_parses(its))
            session.commit()
            progress((len(dag_ids) + number * PAGE_SIZE + len(its)) // 2, len(dag_ids))
    return outcomes
