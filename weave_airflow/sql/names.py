"""Which table a name means, as a session's statements go by."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from weave_airflow.model.tables import Table
from weave_airflow.sql.dialect import Dialect
from weave_airflow.sql.statement import Action, Name, Statement

TEMPORARY = "(temporary)"
CREATES = (Action.CREATE, Action.CREATE_FILLED, Action.CREATE_VIEW)
FILLS = (Action.WRITE, Action.OVERWRITE, Action.CREATE_FILLED, Action.CREATE_VIEW)


@dataclass(frozen=True, slots=True)
class Database:
    """Where a connection leads. It holds no credential."""

    server: str
    dialect: Dialect
    catalog: str = ""
    search_path: tuple[str, ...] = ()
    path_assumed: bool = False
    ignores_case: bool = False
    # Who the server says that it is, whatever it was called. It holds until the server restarts.
    identity: str | None = None
    # The servers of the database files that names can reach, by alias. TEMPORARY stands for one in memory.
    attached: tuple[tuple[str, str], ...] = ()


class SqlSession:
    """`exists` asks the database, and gives None where it cannot be asked. A table with no name is its schema."""

    def __init__(self, database: Database, exists: Callable[[Table], bool | None]) -> None:
        self._start = self.database = database
        self._exists = exists
        self._made: set[Table] = set()
        self._made_objects: set[str] = set()
        # A bare name that could be in any of several schemas.
        self.ambiguous: str | None = None
        self._resolved: dict[tuple[str, str, str], Table] = {}

    def candidates(self, name: Name) -> list[Table]:
        database = self.database
        catalog, schema, table = name.catalog, name.schema, name.name
        if database.ignores_case:
            schema, table = schema.lower(), table.lower()
        is_named_temporary = schema == database.dialect.temporary_schema
        if is_named_temporary or not schema:
            temporary = Table(database.server, "", TEMPORARY, table)
            if is_named_temporary or temporary in self._made:
                return [temporary]
        server, attached = database.server, dict(database.attached)
        if not catalog and schema.lower() in attached:
            catalog, schema = schema, ""
        if (alias := (catalog or database.catalog).lower()) in attached or server == TEMPORARY:
            server = attached.get(alias, server)
            return [Table(server, "", TEMPORARY if server == TEMPORARY else schema or "main", table)]
        assumed = (not schema and database.path_assumed) or (
            database.dialect.wide_names and not (catalog or database.catalog)
        )
        schemas = (schema,) if schema else database.search_path or ("",)
        return [Table(database.server, catalog or database.catalog, each, table, assumed) for each in schemas]

    def resolve(self, name: Name) -> Table:
        key = (name.catalog, name.schema, name.name)
        if key not in self._resolved:
            self._resolved[key] = self._resolve(name)
        return self._resolved[key]

    def _resolve(self, name: Name) -> Table:
        candidates = self.candidates(name)
        for table in candidates if len(candidates) > 1 else ():
            exists = table in self._made or self._exists(table)
            if exists is None:
                self.ambiguous = name.name
            if exists is not False:
                return table
        return self._home(name)

    def _home(self, name: Name) -> Table:
        """Where it would be created: in the first schema of the path that there is."""
        candidates = self.candidates(name)
        for table in candidates if len(candidates) > 1 else ():
            if table.schema.lower() in self._made_objects or self._exists(replace(table, name="")) is not False:
                return table
        return candidates[0]

    def step(self, statement: Statement) -> list[tuple[Table, Table | None]]:
        """Moves past a statement. Gives the table of each of its effects, and what that is renamed to."""
        tables: list[tuple[Table, Table | None]] = []
        if statement.creates_object:
            self._made_objects.add(statement.creates_object)
            self._resolved.clear()
        for effect in statement.effects:
            if effect.temporary:
                table = replace(self.candidates(effect.table)[0], catalog="", schema=TEMPORARY, assumed=False)
            else:
                table = self._home(effect.table) if effect.action in CREATES else self.resolve(effect.table)
            renamed = None
            if effect.renamed_to:
                renamed = self.candidates(effect.renamed_to)[0]
                if not effect.renamed_to.schema and not self.database.dialect.rename_moves:
                    renamed = replace(table, name=renamed.name)
                self._made.add(renamed)
            if effect.action in CREATES:
                self._made.add(table)
            elif effect.action in (Action.DROP, Action.RENAME):
                self._made.discard(table)
            if effect.action in (*CREATES, Action.DROP, Action.RENAME):
                self._resolved.clear()
            tables.append((table, renamed))
        if statement.catalog or statement.search_path is not None:
            self._resolved.clear()
        if statement.catalog:
            self.database = replace(self.database, catalog=statement.catalog)
        if statement.search_path is not None:
            path = tuple(schema for schema in statement.search_path if schema not in ("$user", "pg_catalog", "pg_temp"))
            assumed = not path and self._start.path_assumed
            self.database = replace(self.database, search_path=path or self._start.search_path, path_assumed=assumed)
        return tables
