"""Counts for Prometheus. They name no DAG."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from sqlalchemy.orm import Session

from weave_airflow.checks.catalogue import FAMILIES
from weave_airflow.db.sessions import Db
from weave_airflow.findings import listing
from weave_airflow.findings.access import Scraper
from weave_airflow.findings.reports import Reader
from weave_airflow.findings.store import findings
from weave_airflow.findings.store.pages import problems_by_dag
from weave_airflow.model.finding import Tier

router = APIRouter()
Gauge = tuple[str, str, dict[str, float]]


@router.get("/metrics")
def metrics(reader: Scraper, session: Db) -> PlainTextResponse:
    lines = []
    for name, meaning, samples in _gauges(session, reader):
        lines += [f"# HELP weave_{name} {meaning}", f"# TYPE weave_{name} gauge"]
        lines += [f"weave_{name}{labels} {'+Inf' if value == inf else value}" for labels, value in samples.items()]
    return PlainTextResponse("\n".join(lines) + "\n", media_type="text/plain; version=0.0.4")


def _gauges(session: Session, reader: Reader) -> Iterator[Gauge]:
    dag_ids = reader.dag_ids(session)
    report = listing.summary(session, dag_ids)
    tally = report.dags + report.tasks
    states = {"checked": tally.checked, "unchecked": tally.unchecked, "no_rule": tally.no_rule}
    yield "subjects", "Tasks and DAGs.", {f'{{state="{state}"}}': number for state, number in states.items()}
    low = sum(number for (_, tier), number in problems_by_dag(session, dag_ids).items() if tier is Tier.LOW)
    yield "problems", "Open problems.", {'{confidence="high"}': report.problems - low, '{confidence="low"}': low}
    yield "notices", "Failed or overdue scans, missing heartbeats and bad settings.", {"": len(report.notices)}
    judged = findings.last_judged(session, dag_ids)
    ages = {name: round((report.generated_at - at).total_seconds(), 1) for name, at in judged.items()}
    meaning = "The age of the family's oldest verdict. +Inf if it has none, or its last scan failed."
    yield "scan_age_seconds", meaning, {f'{{family="{name}"}}': ages.get(name, inf) for name in FAMILIES}
