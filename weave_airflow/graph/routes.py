"""The public route for impact, and what the page asks about tables."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Response
from fastapi.responses import JSONResponse

from weave_airflow.db.sessions import Db
from weave_airflow.findings.access import FINDING_ID, SignedIn
from weave_airflow.findings.page_routes import Text
from weave_airflow.findings.report.document import finding_document
from weave_airflow.findings.reports import for_reader
from weave_airflow.graph.impact import MOST_NAMES, impacts
from weave_airflow.graph.neighbourhood import neighbourhood
from weave_airflow.graph.reading import VisibleGraph
from weave_airflow.graph.tables import one_table, require_visible, table_page

router = APIRouter()


def _graph(reader: SignedIn, session: Db) -> VisibleGraph:
    return VisibleGraph(session, reader.dag_ids(session))


Graph = Annotated[VisibleGraph, Depends(_graph)]
TableId = Annotated[str, Path(pattern=FINDING_ID)]


@router.get("/impact")
def impact(graph: Graph, name: Annotated[list[Text], Query(min_length=1, max_length=MOST_NAMES)]) -> Response:
    return JSONResponse(impacts(graph, name))


@router.get("/page/tables")
def tables(
    graph: Graph,
    search: Text = "",
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    limit: Annotated[int, Query(ge=1, le=200)] = 25,
) -> dict[str, Any]:
    return asdict(table_page(graph, search, offset, limit)) | {"outdated_dags": len(graph.outdated())}


@router.get("/page/tables/{table_id}")
def table(graph: Graph, table_id: TableId) -> dict[str, Any]:
    document, problems = one_table(graph, table_id)
    shown = for_reader(graph.session, sorted(problems, key=lambda each: (each.tier, each.id)), graph.dag_ids)
    return document | {"findings": [finding_document(each) | {"text": each.text} for each in shown]}


@router.get("/page/tables/{table_id}/graph")
def around(graph: Graph, table_id: TableId, column: Text = "") -> dict[str, Any]:
    require_visible(graph, table_id)
    return neighbourhood(graph, (table_id, column))
