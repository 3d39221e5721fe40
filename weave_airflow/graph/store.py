"""Each DAG's part of the graph, as the last scan left it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, bindparam, delete, select, update
from sqlalchemy.orm import Session

from weave_airflow.airflow_io.storage import among
from weave_airflow.db.bulk import insert_all
from weave_airflow.db.state import for_each, take_turn
from weave_airflow.db.tables import flow, graph, node, outcome, state, table_use
from weave_airflow.model.across.graph import DagGraph, Node
from weave_airflow.model.finding import Outcome
from weave_airflow.model.snapshot import LONG_DAYS
from weave_airflow.parts import in_parts


def fingerprints(session: Session, dag_ids: Collection[str]) -> dict[str, str]:
    rows = session.execute(select(graph.c.dag_id, graph.c.fingerprint).where(graph.c.dag_id.in_(dag_ids)))
    return {row.dag_id: row.fingerprint for row in rows}


def former_writers(
    session: Session, now: datetime, table_ids: Collection[str] | None = None
) -> dict[str, tuple[str, str]]:
    """Of these tables, or of every one that has lost its writer. One that has long been gone is forgotten."""
    known = select(node.c.id, node.c.writer_dag_id, node.c.writer_task_id)
    is_lately = node.c.lost_at >= now - timedelta(days=LONG_DAYS)
    if table_ids is None:
        queries = [known.where(is_lately)]
    else:
        known = known.where(node.c.writer_dag_id.is_not(None), node.c.lost_at.is_(None) | is_lately)
        queries = [known.where(its) for its in _among_nodes(table_ids)]
    return {table_id: (dag_id, task_id) for query in queries for table_id, dag_id, task_id in session.execute(query)}


def save(session: Session, outcomes: Iterable[Outcome]) -> None:
    """Keeps the graphs that are newer than what is held. The caller commits, and `tidy` follows the last of them."""
    if not (graphs := sorted(((each, each.graph) for each in outcomes if each.graph), key=lambda pair: pair[0].as_of)):
        return
    take_turn(session)
    # A scan that confirms a graph dates only its verdicts anew.
    judged = select(outcome.c.dag_id, outcome.c.as_of).where(outcome.c.family == graphs[0][0].family, ~outcome.c.failed)
    dag_ids = {each.dag_id for each, _ in graphs}
    confirmed = dict(session.execute(judged.where(among(outcome.c.dag_id, dag_ids))).all())
    held = dict(session.execute(select(graph.c.dag_id, graph.c.as_of).where(among(graph.c.dag_id, dag_ids))).all())
    same, changed, dates = defaultdict(list), {}, {}
    for new, its in graphs:
        if new.dag_id not in held or held[new.dag_id] < new.as_of >= confirmed.get(new.dag_id, new.as_of):
            if its.is_stored:
                same[new.as_of].append(new.dag_id)
            else:
                changed[new.dag_id], dates[new.dag_id] = its, new.as_of
    for as_of, of_then in same.items():
        session.execute(update(graph).where(graph.c.dag_id.in_(of_then)).values(as_of=as_of))
    if changed:
        _replace(session, changed, dates)


def forget_others(session: Session, dag_ids: Collection[str]) -> None:
    if gone := set(session.scalars(select(graph.c.dag_id))).difference(dag_ids):
        _remove(session, gone)


def tidy(session: Session, now: datetime) -> None:
    """If the graph has changed, forgets the tables that no task uses, and notes those that none writes any more."""
    claim = update(state).where(state.c.graph_is_untidy).values(graph_is_untidy=False)
    if not session.connection().execute(claim).rowcount:
        return
    uses = select(table_use.c.table_id).where(table_use.c.table_id == node.c.id)
    session.execute(delete(node).where(~uses.exists()))
    has_lost = (node.c.writer_dag_id.is_not(None), node.c.lost_at.is_(None), ~uses.where(table_use.c.writes).exists())
    session.execute(update(node).where(*has_lost).values(lost_at=now))


def _among_nodes(ids: Collection[str]) -> Iterator[ColumnElement[bool]]:
    """They are written out, or a plan that was kept while the table was empty would try each on every row."""
    return (node.c.id.in_(bindparam(None, part, expanding=True, literal_execute=True)) for part in in_parts(ids))


def _remove(session: Session, dag_ids: Collection[str]) -> None:
    session.execute(update(state).values(graph_is_untidy=True))
    for table in (graph, table_use, flow):
        session.execute(delete(table).where(table.c.dag_id.in_(dag_ids)))


def _replace(session: Session, graphs: Mapping[str, DagGraph], dates: Mapping[str, datetime]) -> None:
    _remove(session, graphs)
    own, uses, flows = [], list[dict[str, Any]](), list[dict[str, Any]]()
    for dag_id, its in graphs.items():
        own.append({"dag_id": dag_id, "fingerprint": its.fingerprint, "as_of": dates[dag_id], "unseen": its.unseen})
        uses += (
            {"dag_id": dag_id, "task_id": use.task_id, "table_id": use.table_id, "writes": use.writes}
            | {"how": use.how.value, "columns_read": use.columns, "guessed": use.guessed}
            for use in its.uses
        )
        flows += (
            {"dag_id": dag_id, "task_id": each.task_id, "source_id": each.source_id, "target_id": each.target_id}
            | {"how": each.how.value, "pairs": each.pairs}
            for each in its.flows
        )
    for table, rows in ((graph, own), (table_use, uses), (flow, flows)):
        insert_all(session, table, rows)
    _save_nodes(session, [(dag_id, each) for dag_id, its in graphs.items() for each in its.nodes])


def _save_nodes(session: Session, nodes: Collection[tuple[str, Node]]) -> None:
    """Several DAGs describe one table, and not all can reach its database or know what it is."""
    ids = {each.id for _, each in nodes}
    held = (row for its in _among_nodes(ids) for row in session.execute(select(node).where(its)))
    rows = {row.id: dict(row._mapping) for row in held}
    replaced = [{"key": key} for key in rows]
    for dag_id, each in nodes:
        row = rows.setdefault(each.id, dict.fromkeys(node.c.keys()))
        row |= {"id": each.id, "label": each.label, "database_name": each.database, "other_ids": each.other_ids}
        row["is_view"] = each.is_view or (bool(row["is_view"]) and each.columns is None and not each.writer)
        if each.columns is not None or row["conn_id"] in (None, each.conn_id):
            row |= {"conn_id": each.conn_id, "table_columns": each.columns}
        if each.writer:
            row |= {"writer_dag_id": dag_id, "writer_task_id": each.writer, "lost_at": None}
    for_each(session, delete(node).where(node.c.id == bindparam("key")), replaced)
    insert_all(session, node, list(rows.values()))
