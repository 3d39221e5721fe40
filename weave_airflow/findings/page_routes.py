"""What Weave's page in Airflow's UI asks for. These routes are not public."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import asdict
from importlib.resources import files
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query, Response
from pydantic import Field, field_validator

from weave_airflow.airflow_io.access import User
from weave_airflow.airflow_io.metadata.dags import owners_of, scan_is_running, tags_of, why_no_scan
from weave_airflow.checks.catalogue import FAMILIES, RULES, can_be_accepted
from weave_airflow.db.sessions import Db
from weave_airflow.findings import listing
from weave_airflow.findings.access import FINDING_ID, MayScan, SignedIn, editable_among
from weave_airflow.findings.report.document import as_document, finding_document, gap_document, tally_document
from weave_airflow.findings.report.sentences import no_rule_line, symptoms_sentence
from weave_airflow.findings.reports import narrowed
from weave_airflow.findings.store import read_state
from weave_airflow.model.finding import FILE_PREFIX, Answer, Finding
from weave_airflow.model.keys import SCAN_DAG_ID

router = APIRouter()
# PostgreSQL refuses a NUL in a text.
Text = Annotated[str, Field(max_length=300, pattern=r"^[^\x00]*$")]


class Filters(listing.Query, frozen=True):
    """A query as a request may give it: with limits on its texts, and the page that is wanted."""

    # It takes a whole sentence of a report's.
    search: Annotated[str, Field(max_length=1000, pattern=r"^[^\x00]*$")] = ""
    rule: Text | None = None
    dag_id: Annotated[str, Field(max_length=2000)] | None = None
    tag: Text | None = None
    offset: int = Field(0, ge=0, le=10**9)
    limit: int = Field(25, ge=1, le=200)

    @field_validator("family")
    @classmethod
    def _is_a_family(cls, name: str | None) -> str | None:
        if name is not None and name not in FAMILIES:
            raise ValueError(f"the families are {', '.join(FAMILIES)}")
        return name


@router.get("/{name}.js")
def bundle(user: User, name: Literal["weave", "graph"]) -> Response:
    """It needs no tables, so that the page itself can say when they are missing."""
    script = files("weave_airflow").joinpath("static", f"{name}.js").read_bytes()
    # The plugin puts the bundle's hash in the address.
    return Response(script, media_type="text/javascript", headers={"Cache-Control": "private, max-age=86400"})


@router.get("/summary")
def summary(may_scan: MayScan, reader: SignedIn, session: Db, dag_id: str | None = None) -> dict[str, Any]:
    visible = reader.dag_ids(session)
    report = listing.summary(session, narrowed(visible, dag_id))
    why_not = why_no_scan(session) if may_scan else "Only someone who may trigger Weave's own DAG can start a scan."
    return as_document(report) | {
        "no_rule_line": no_rule_line(report),
        "scan": {"running": SCAN_DAG_ID in visible and scan_is_running(session), "why_not": why_not},
        "families": list(FAMILIES),
        "dag_ids": sorted(each for each in visible if not each.startswith(FILE_PREFIX)),
        "tags": sorted({tag for tags in tags_of(session, visible).values() for tag in tags}),
    }


@router.get("/dags")
def dags(reader: SignedIn, session: Db, filters: Annotated[Filters, Query()]) -> dict[str, Any]:
    total, rows = listing.dag_page(session, reader, filters, filters.offset, filters.limit)
    return {"total": total, "dags": [_dag_document(row) for row in rows]}


@router.get("/causes")
def causes(user: User, reader: SignedIn, session: Db, filters: Annotated[Filters, Query()]) -> dict[str, Any]:
    assert reader.name is not None
    every = listing.cause_list(session, reader, filters)
    shown = every[filters.offset : filters.offset + filters.limit]
    read = read_state.of_user(session, reader.name, among=[cause.finding.id for cause in shown])
    owners = owners_of(session, {cause.finding.dag_id for cause in shown})
    editable = editable_among(user, session, (cause.finding for cause in shown))
    return {
        "total": len(every),
        "problems": sum(len(cause.problems) for cause in every),
        "causes": [
            _finding_document(cause.finding, read, editable)
            | {"owners": owners.get(cause.finding.dag_id, []), "symptom_count": len(cause.symptoms)}
            | {"follows": symptoms_sentence(cause) if cause.symptoms else None}
            for cause in shown
        ],
    }


@router.get("/coverage")
def coverage(reader: SignedIn, session: Db, filters: Annotated[Filters, Query()]) -> dict[str, Any]:
    """`limit` is for the subjects under each reason."""
    return {
        "gaps": [
            gap_document(gap) | {"subjects": [asdict(each) | {"file": _file(each.dag_id)} for each in gap.subjects]}
            for gap in listing.gap_list(session, reader, filters, filters.limit)
        ]
    }


@router.get("/findings")
def findings(user: User, reader: SignedIn, session: Db, filters: Annotated[Filters, Query()]) -> dict[str, Any]:
    page = listing.finding_page(session, reader, filters, filters.offset, filters.limit)
    editable = editable_among(user, session, page.findings)
    return {"total": page.total, "findings": [_finding_document(each, page.read, editable) for each in page.findings]}


@router.get("/findings/{finding_id}")
def finding(
    user: User, reader: SignedIn, session: Db, finding_id: Annotated[str, Path(pattern=FINDING_ID)]
) -> dict[str, Any]:
    assert reader.name is not None
    found, is_open = listing.one_finding(session, reader, finding_id)
    rule = RULES.get(found.rule)
    read = read_state.of_user(session, reader.name, among=[found.id])
    return _finding_document(found, read, editable_among(user, session, [found])) | {
        "open": is_open,
        "about": rule and {"checks": rule.checks, "leaves_out": rule.leaves_out, "advice": rule.advice},
    }


def _dag_document(row: listing.DagRow) -> dict[str, Any]:
    return {
        "dag_id": row.dag_id,
        "file": _file(row.dag_id),
        "description": row.description,
        "tags": row.tags,
        "state": _state(row),
        "problems": row.high + row.low,
        "low_confidence": row.low,
        "summary": tally_document(row.tally),
    }


def _state(row: listing.DagRow) -> str:
    if row.high or row.low:
        return "problem"
    if row.tally.unchecked:
        return "unchecked"
    return "checked" if row.tally.checked else "no_rule"


def _file(dag_id: str) -> str | None:
    return dag_id.removeprefix(FILE_PREFIX) if dag_id.startswith(FILE_PREFIX) else None


def _finding_document(found: Finding, read: Collection[str], editable: Collection[str]) -> dict[str, Any]:
    may_snooze = found.answer is Answer.PROBLEM and found.dag_id in editable
    return finding_document(found) | {
        "text": found.text,
        "file": _file(found.dag_id),
        "read": found.id in read,
        "may_snooze": may_snooze,
        "may_accept": may_snooze and can_be_accepted(found),
    }
