"""What a database's catalogue says: its schemas and columns, and which tables hold the rows that another shows."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from sqlglot import exp

from weave_airflow.engines.interface import CatalogueQueries
from weave_airflow.model.tables import Column, Table
from weave_airflow.sql.names import Database, SqlSession
from weave_airflow.sql.script import read_script


class Catalogue:
    """Each part is read once, when it is first needed."""

    def __init__(self, database: Database, queries: CatalogueQueries, ask: Callable[[str], list[list[str]]]) -> None:
        self._database, self._queries, self._ask = database, queries, ask
        self._schemas: set[str] | None = None
        self._held: dict[Table, set[Table]] | None = None
        self._texts: dict[Table, str] = {}
        self._columns: dict[Table, str] | None = None

    def has_schema(self, name: str) -> bool:
        return self._queries.schemas is None or name in self.schemas()

    def schemas(self) -> set[str]:
        if self._schemas is None:
            self._schemas = (
                {schema for (schema,) in self._ask(self._queries.schemas)} if self._queries.schemas else set()
            )
        return self._schemas

    def described(self) -> Mapping[Table, str]:
        """Each table's columns, as text for `columns_in`. Their order in it may differ from one time to the next."""
        if self._columns is None:
            rows = self._ask(self._queries.columns) if self._queries.columns else ()
            self._columns = {self._table(schema, name): text for schema, name, text in rows}
        return self._columns

    def views(self) -> Collection[Table]:
        """Those of which it keeps only the text."""
        self._load()
        return self._texts.keys()

    def view_text(self, table: Table) -> str | None:
        """None for what is no view."""
        if table in self._load() and table not in self._texts and (query := self._queries.view):
            schema, name = (
                exp.Literal.string(part).sql(self._database.dialect.name) for part in (table.schema, table.name)
            )
            return next((text for (text,) in self._ask(query.format(schema=schema, name=name))), None)
        return self._texts.get(table)

    def directly_beneath(self, table: Table) -> set[Table] | None:
        """A view's tables, or a table's partitions and heirs. None for a view whose definition cannot be read."""
        held = self._load()
        if table not in self._texts:
            return held.get(table, set())
        statements = read_script(self._texts[table], self._database.dialect)
        if not statements or statements[0].opaque:
            return None
        session = SqlSession(replace(self._database, search_path=(table.schema,)), lambda table: None)
        return {session.resolve(name) for name in statements[0].reads}

    def _load(self) -> dict[Table, set[Table]]:
        if self._held is None:
            held = defaultdict(set)
            if query := self._queries.views:
                self._texts = {self._table(schema, name): text for schema, name, text in self._ask(query)}
            for row in self._ask(query) if (query := self._queries.beneath) else ():
                held[self._table(*row[:2])].add(self._table(*row[2:]))
            self._held = held
        return self._held

    def _table(self, schema: str, name: str) -> Table:
        if self._database.ignores_case:
            schema, name = schema.lower(), name.lower()
        return Table(self._database.server, self._database.catalog, schema, name)


def columns_in(described: str) -> tuple[Column, ...]:
    return tuple(Column(name, kind or None) for _, name, kind in sorted(json.loads(described)))
