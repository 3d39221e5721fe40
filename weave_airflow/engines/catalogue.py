"""What a database's catalogue says: its schemas, and which tables hold the rows that another shows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from weave_airflow.model.tables import Database, Table
from weave_airflow.sql.names import SqlSession
from weave_airflow.sql.script import read_script

_POSTGRES = """SELECT an.nspname, a.relname, bn.nspname, b.relname FROM (
        SELECT ev_class, refobjid FROM pg_rewrite r JOIN pg_depend ON objid = r.oid
        WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass AND ev_class >= 16384
        UNION SELECT inhparent, inhrelid FROM pg_inherits
    ) pair (above, below)
    JOIN pg_class a ON a.oid = above JOIN pg_namespace an ON an.oid = a.relnamespace
    JOIN pg_class b ON b.oid = below JOIN pg_namespace bn ON bn.oid = b.relnamespace
    WHERE above != below AND a.relkind IN ('v', 'p', 'r', 'f') AND b.relkind != 'S'"""
# These keep only a view's text. MySQL shows it to a login that has SHOW VIEW.
_DEFINITIONS = {
    "mysql": """SELECT table_schema, table_name, view_definition FROM information_schema.views
        WHERE table_schema NOT IN ('sys', 'mysql')""",
    "sqlite": "SELECT 'main', name, sql FROM sqlite_master WHERE type = 'view'",
}


class Catalogue:
    """Each part is read once, when it is first needed."""

    def __init__(self, database: Database, ask: Callable[[str], list[list[str]]]) -> None:
        self._database, self._ask = database, ask
        self._schemas: set[str] | None = None
        self._held: dict[Table, set[Table]] | None = None
        self._texts: dict[Table, str] = {}

    def has_schema(self, name: str) -> bool:
        if self._database.dialect != "postgres":
            return True
        if self._schemas is None:
            self._schemas = {schema for (schema,) in self._ask("SELECT nspname FROM pg_namespace")}
        return name in self._schemas

    def directly_beneath(self, table: Table) -> set[Table] | None:
        """A view's tables, or a table's partitions and heirs. None for a view whose definition cannot be read."""
        if self._held is None:
            self._held = self._read()
        if table not in self._texts:
            return self._held.get(table, set())
        statements = read_script(self._texts[table], self._database.dialect or "")
        if not statements or statements[0].opaque:
            return None
        session = SqlSession(replace(self._database, search_path=(table.schema,)), lambda table: None)
        return {session.resolve(name) for name in statements[0].reads}

    def _read(self) -> dict[Table, set[Table]]:
        held = defaultdict(set)
        if query := _DEFINITIONS.get(self._database.dialect or ""):
            self._texts = {self._table(schema, name): text for schema, name, text in self._ask(query)}
        else:
            for row in self._ask(_POSTGRES):
                held[self._table(*row[:2])].add(self._table(*row[2:]))
        return held

    def _table(self, schema: str, name: str) -> Table:
        if self._database.ignores_case or self._database.dialect == "sqlite":
            schema, name = schema.lower(), name.lower()
        return Table(self._database.server, self._database.catalog, schema, name)
