"""The columns that a task was seen to use. Its SQL is not kept, so they are worked out before it ends."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from weave_airflow.engines.connections import Warehouses
from weave_airflow.engines.link import UnverifiedError
from weave_airflow.lineage.scripts import ReadScript, SourcedStatement
from weave_airflow.lineage.task_columns import ColumnLedger, Names
from weave_airflow.model.analysis import Unverified
from weave_airflow.model.tables import Table, TaskTables
from weave_airflow.sql.script import read_script

# Past these, the rest of its tables are known without their columns.
MOST_SECONDS = 2
MOST_PAIRS = 20_000


def with_columns(
    tables: TaskTables, scripts: Sequence[ReadScript], compiled: Mapping[str, list[str]], warehouses: Warehouses
) -> TaskTables:
    def in_catalogue(table: Table) -> Names:
        with suppress(UnverifiedError):
            if (link := warehouses.reaching(table)) and (columns := link.columns_of(table)):
                return [column.name for column in columns]
        return None

    ledger, of_dbt, until = ColumnLedger(in_catalogue, {}, has_run=True), set(), time.monotonic() + MOST_SECONDS
    for script in scripts:
        session = script.session()
        # Without the catalogue, a row's value could be kept as a column's name.
        is_unsafe = script.dialect.quotes_may_be_strings and isinstance(script.link.compiler, Unverified)
        for statement in (part.statement for part in script.parts if isinstance(part, SourcedStatement)):
            queries = compiled.get(statement.text)
            if queries is not None:
                of_dbt |= set(map(session.resolve, (*statement.reads, *(each.table for each in statement.effects))))
            if is_unsafe or time.monotonic() > until:
                queries = []
            elif queries:  # held to the parser's limits
                read = [read_script(query, script.dialect)[0] for query in queries]
                queries = [] if any(each.opaque for each in read) else [each.text for each in read]
            ledger.add(statement, session, queries)
    read_columns, made = ledger.close(tables)
    is_too_much = sum(len(each.pairs) for each in made) > MOST_PAIRS
    return replace(
        tables, columns_read=read_columns, columns_made=frozenset() if is_too_much else made, of_dbt=frozenset(of_dbt)
    )
