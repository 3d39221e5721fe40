"""What the page shows of each table: its state, its last write, its rows and its tasks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import func, select

from weave_airflow.airflow_io.metadata.attempts import last_successes
from weave_airflow.checks.data import DATA
from weave_airflow.checks.loads import LOADS
from weave_airflow.checks.tables import TABLES
from weave_airflow.db.tables import node
from weave_airflow.findings.report.document import timestamp
from weave_airflow.findings.reports import NotFoundError
from weave_airflow.findings.store import findings
from weave_airflow.graph.impact import tables_named
from weave_airflow.graph.reading import VisibleGraph
from weave_airflow.measure.history import read_rows
from weave_airflow.model.across.graph import EVERY_COLUMN, THE_ROWS
from weave_airflow.model.finding import Finding, Outcome, Tier
from weave_airflow.model.verdict import Confidence
from weave_airflow.settings import settings

_POINTS, _TASKS = 60, 50


@dataclass(frozen=True, slots=True)
class TablePage:
    total: int
    tables: list[dict[str, Any]]


def table_page(graph: VisibleGraph, search: str, offset: int, limit: int) -> TablePage:
    """Those with problems come first."""
    problems = problems_by_table(graph)
    matches = (func.lower(node.c.label).contains(word, autoescape=True) for word in search.lower().split())
    rows = graph.session.execute(select(node.c.id, node.c.label).where(graph.is_visible(), *matches)).all()
    ordered = sorted(
        rows,
        key=lambda row: (
            min((f.tier for f in problems.get(row.id, ())), default=Tier.UNCHECKED),
            -len(problems.get(row.id, ())),
            row.label,
            row.id,
        ),
    )
    return TablePage(len(rows), _documents(graph, [row.id for row in ordered[offset : offset + limit]], problems, 1))


def require_visible(graph: VisibleGraph, table_id: str) -> None:
    if graph.session.scalar(select(node.c.id).where(node.c.id == table_id, graph.is_visible())) is None:
        raise NotFoundError("No task that you may see is known to use that table.")


def one_table(graph: VisibleGraph, table_id: str) -> tuple[dict[str, Any], list[Finding]]:
    require_visible(graph, table_id)
    problems, row = problems_by_table(graph), graph.nodes([table_id])[table_id]
    [document] = _documents(graph, [table_id], problems, _POINTS)
    columns, (uses, hidden) = dict(row.table_columns or ()), graph.uses([table_id])
    if not columns:
        named = {name for each in graph.flows([table_id], into=True) for _, name in each.pairs or ()}
        named.update(name for use in uses for name in use.columns_read or ())
        columns = dict.fromkeys(sorted(named - {THE_ROWS, EVERY_COLUMN}))
    listed = [{"name": name, "type": kind} for name, kind in columns.items()]
    return document | {"columns": listed, "hidden_dags": len(hidden)}, problems.get(table_id, [])


def problems_by_table(graph: VisibleGraph) -> dict[str, list[Finding]]:
    """One that has no table's id, as of a dbt test or a guarded load, is about a table that its task uses."""
    found, by_name = defaultdict(list), []
    for each in findings.about_tables(graph.session, graph.dag_ids, [DATA.name, LOADS.name, TABLES.name]):
        if each.confidence not in (Confidence.HIGH, settings().min_confidence):
            continue
        if table_id := each.about.table_id or each.about.input_id:
            found[table_id].append(each)
        elif name := each.about.table or each.details.get("target"):
            by_name.append((each, name))
    used = graph.tables_of({each.dag_id for each, _ in by_name})
    for each, name in by_name:
        for table_id in tables_named(name, used.get((each.dag_id, str(each.task_id)), {}))[0]:
            found[table_id].append(each)
    for table_id, other_ids in (
        graph.session.execute(select(node.c.id, node.c.other_ids).where(node.c.conn_id.is_not(None))) if found else ()
    ):
        for other in found.keys() & set(other_ids):
            found[table_id] += found.pop(other)
    return dict(found)


def _documents(
    graph: VisibleGraph, ids: Sequence[str], problems: Mapping[str, list[Finding]], points: int
) -> list[dict[str, Any]]:
    nodes, (uses, _) = graph.nodes(ids), graph.uses(ids)
    writers = {(use.dag_id, use.task_id) for use in uses if use.writes}
    written = last_successes(graph.session, writers)
    stored = findings.load(graph.session, {dag_id for dag_id, _ in writers}, only_broken_files=True)
    outcomes = {each.dag_id: each for each in stored if each.family == DATA.name}
    measured = read_rows(graph.session, writers, points)
    documents = []
    for row in (nodes[id_] for id_ in ids if id_ in nodes):
        its = sorted((use for use in uses if use.table_id == row.id), key=lambda use: (use.dag_id, use.task_id))
        own = [(use.dag_id, use.task_id) for use in its if use.writes]
        history = sorted(point for id_ in (row.id, *row.other_ids) for point in measured.get(id_, ()))[-points:]
        documents.append(
            {
                "id": row.id,
                "name": row.label,
                "database": row.database_name,
                "is_view": row.is_view,
                "state": state_of(problems.get(row.id, ())) or _how_checked(own, outcomes),
                "problems": len(problems.get(row.id, ())),
                "last_write": timestamp(max((written[each] for each in own if each in written), default=None)),
                "history": [{"at": timestamp(at), "value": rows} for at, rows in history],
                "writers": _tasks([use for use in its if use.writes]),
                "readers": _tasks([use for use in its if not use.writes]),
            }
        )
    return documents


def state_of(problems: Collection[Finding]) -> str | None:
    return None if not problems else "problem" if any(each.tier is Tier.HIGH for each in problems) else "doubtful"


def _how_checked(writers: Sequence[tuple[str, str]], outcomes: Mapping[str, Outcome]) -> str:
    """By the data rules' last word on the tasks that write it."""
    since = datetime.now(UTC) - settings().overdue_after
    judged = [(task_id, outcomes.get(dag_id)) for dag_id, task_id in writers]
    if any(its is None or its.as_of < since or task_id in its.unchecked for task_id, its in judged):
        return "unchecked"
    return "checked" if any(its and task_id in its.covered for task_id, its in judged) else "no_rule"


def _tasks(uses: Sequence[Any]) -> dict[str, Any]:
    first = [{"dag_id": u.dag_id, "task_id": u.task_id, "how": u.how, "columns": u.columns_read} for u in uses[:_TASKS]]
    return {"total": len(uses), "first": first}
