"""The `impact` command."""

from __future__ import annotations

import json
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, TextIO

from weave_airflow.cli.console import tell
from weave_airflow.cli.database import database, use_stored_connections
from weave_airflow.findings.reports import Reader
from weave_airflow.graph.impact import impacts, tables_named
from weave_airflow.graph.reading import VisibleGraph
from weave_airflow.model.wording import count

_MOST_LISTED = 20
_SOURCES = {"sql": "its SQL", "declared": "what it declares", "run": "a run", "dbt": "dbt"}


def impact(args: Namespace, out: TextIO) -> int:
    use_stored_connections()
    with database() as session:
        graph = VisibleGraph(session, Reader(None).dag_ids(session))
        if outdated := graph.outdated():
            from weave_airflow.scan.deployment import renew_graph

            renew_graph(session, outdated)
        labels = graph.labels()
        unknown = [name for name in args.names if not tables_named(name, labels)[0]]
        document = impacts(graph, args.names, _in_a_warehouse(unknown, graph.connections()) if unknown else ())
    if args.format == "json":
        print(json.dumps(document, indent=2), file=out)
    else:
        tell(out, *[line for each in document["impacts"] for line in ("", *_lines(each))][1:])
    return 0


def _in_a_warehouse(names: Sequence[str], conn_ids: Sequence[str]) -> set[str]:
    """Tells a table that nothing uses from a slip of the finger."""
    from weave_airflow.engines.catalogue import columns_in
    from weave_airflow.engines.connections import Warehouses
    from weave_airflow.engines.link import UnverifiedError
    from weave_airflow.settings import settings

    found = set()
    with closing(Warehouses(settings().connections)) as warehouses:
        for conn_id in conn_ids:
            with suppress(UnverifiedError, ValueError):
                described = {
                    table.label: text
                    for table, text in warehouses.link(conn_id, None, None).catalogue.described().items()
                }
                for name in names:
                    labels, column = tables_named(name, {label: label for label in described})
                    if any(
                        not column or column in (c.name.lower() for c in columns_in(described[each])) for each in labels
                    ):
                        found.add(name)
    return found


def _lines(impact: dict[str, Any]) -> Iterator[str]:
    yield impact["name"]
    readers = [f"{each['dag_id']}/{each['task_id']}" for each in impact["readers"]]
    yield from (
        _section(f"Read by {count(len(readers), 'task')}", readers) if readers else ["  No task is known to read it."]
    )
    how = {edge["to"]: edge for edge in impact["edges"]}
    made = [f"{name}  ({_how(how[name])})" for name in impact["downstream"]]
    yield from _section("Made from it", made) if made else ()
    if unknown := impact["unknown"]:
        reasons = Counter(each["reason"] for each in unknown)
        ordered = sorted(unknown, key=lambda each: reasons[each["reason"]])
        lines = [f"{'/'.join(filter(None, (each['dag_id'], each['task_id'])))}: {each['reason']}" for each in ordered]
        yield from _section(f"{count(len(unknown), 'task')} might read it unseen", lines)


def _how(edge: dict[str, str]) -> str:
    task = f"{edge['dag_id']}/{edge['task_id']}"
    return (
        "by the warehouse's catalogue"
        if edge["how"] == "catalogue"
        else f"by {task}, known from {_SOURCES[edge['how']]}"
    )


def _section(title: str, lines: Sequence[str]) -> Iterator[str]:
    yield f"  {title}:"
    yield from (f"    {line}" for line in lines[:_MOST_LISTED])
    if more := lines[_MOST_LISTED:]:
        yield f"    and {len(more):,} more, which --format json lists"
