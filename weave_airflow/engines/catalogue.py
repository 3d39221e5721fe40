"""What a database's catalogue says: its schemas, and which tables hold the rows that another shows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from weave_airflow.engines.interface import CatalogueQueries
from weave_airflow.model.tables import Table
from weave_airflow.sql.names import Database, SqlSession
from weave_airflow.sql.script import read_script


class Catalogue:
    """Each part is read once, when it is first needed."""

    def __init__(self, database: Database, queries: CatalogueQueries, ask: Callable[[str], list[list[str]]]) -> None:
        self._database, self._queries, self._ask = database, queries, ask
        self._schemas: set[str] | None = None
        self._held: dict[Table, set[Table]] | None = None
        self._texts: dict[Table, str] = {}

    def has_schema(self, name: str) -> bool:
        if self._queries.schemas is None:
            return True
        if self._schemas is None:
            self._schemas = {schema for (schema,) in self._ask(self._queries.schemas)}
        return name in self._schemas

    def directly_beneath(self, table: Table) -> set[Table] | None:
        """A view's tables, or a table's partitions and heirs. None for a view whose definition cannot be read."""
        if self._held is None:
            self._held = self._read()
        if table not in self._texts:
            return self._held.get(table, set())
        statements = read_script(self._texts[table], self._database.dialect)
        if not statements or statements[0].opaque:
            return None
        session = SqlSession(replace(self._database, search_path=(table.schema,)), lambda table: None)
        return {session.resolve(name) for name in statements[0].reads}

    def _read(self) -> dict[Table, set[Table]]:
        held = defaultdict(set)
        if query := self._queries.views:
            self._texts = {self._table(schema, name): text for schema, name, text in self._ask(query)}
        if query := self._queries.beneath:
            for row in self._ask(query):
                held[self._table(*row[:2])].add(self._table(*row[2:]))
        return held

    def _table(self, schema: str, name: str) -> Table:
        if self._database.ignores_case:
            schema, name = schema.lower(), name.lower()
        return Table(self._database.server, self._database.catalog, schema, name)
