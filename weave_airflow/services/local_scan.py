"""A whole scan in one process."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime

from sqlalchemy.orm import Session

from weave_airflow.checks.catalogue import FAMILIES
from weave_airflow.collect.claims import local_bundles, search_files
from weave_airflow.collect.cluster import read_namespaces
from weave_airflow.collect.deployment import list_dag_ids, snapshot
from weave_airflow.model.finding import Outcome
from weave_airflow.model.tables import Index, IndexPart
from weave_airflow.services.judging import bench
from weave_airflow.services.scan import PAGE_SIZE


def judge_deployment(session: Session, now: datetime, progress: Callable[[int, int], None]) -> list[Outcome]:
    dag_ids = list_dag_ids(session, now)
    pages = [dag_ids[start : start + PAGE_SIZE] for start in range(0, len(dag_ids), PAGE_SIZE)]
    outcomes = []
    with bench() as judge:
        entries = judge.index_entries(dag for page in pages for dag in snapshot(session, page, now, runs=False))
        session.commit()  # the warehouse may be slow, and a transaction should not wait on it
        judge.use_index(Index([IndexPart(entries, search_files(local_bundles()))]))
        for number, page in enumerate(pages):
            dags = snapshot(session, page, now, schedules=True)
            session.commit()
            namespaces = read_namespaces(dags)
            outcomes += [judge.judge(family, dag, now, namespaces) for dag in dags for family in FAMILIES]
            progress(number * PAGE_SIZE + len(page), len(dag_ids))
    return outcomes
