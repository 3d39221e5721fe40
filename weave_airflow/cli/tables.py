"""The `tables` command."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from weave_airflow.cli.console import tell
from weave_airflow.cli.database import database, use_stored_connections
from weave_airflow.engines.registry import database_name
from weave_airflow.scan.deployment import known_tables


def tables(args: Namespace, out: TextIO) -> int:
    use_stored_connections()
    with database() as session:
        found = known_tables(session)
    documents = [
        {
            "table": table.label,
            "database": database_name(table),
            "writers": _tasks(found[table].writers),
            "readers": _tasks(found[table].readers),
            "upstream": sorted({source.label for source in found[table].upstream}),
        }
        for table in sorted(found, key=lambda table: (database_name(table), table.label))
    ]
    if args.format == "json":
        print(json.dumps({"format": 1, "tables": documents}, indent=2), file=out)
    else:
        tell(out, *list(_lines(documents)) or ["No task is known to use a table."])
    return 0


def _tasks(tasks: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"dag_id": dag_id, "task_id": task_id} for dag_id, task_id in sorted(tasks)]


def _lines(documents: Iterable[dict[str, Any]]) -> Iterator[str]:
    shown = None
    for each in documents:
        if each["database"] != shown:
            yield from [""] * bool(shown) + [shown := each["database"]]
        yield f"  {each['table']}"
        writers, readers = (["/".join(task.values()) for task in each[key]] for key in ("writers", "readers"))
        for title, names in (("written by", writers), ("made from", each["upstream"]), ("read by", readers)):
            if names:
                yield f"    {title:<10}  {', '.join(names)}"
