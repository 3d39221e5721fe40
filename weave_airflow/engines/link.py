"""One connection's database, for the length of a check."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from weave_airflow.engines.catalogue import Catalogue
from weave_airflow.engines.compiling import Compiler, LockedError, Refusal, UnavailableError
from weave_airflow.engines.interface import CatalogueQueries, Engine
from weave_airflow.model.analysis import Unverified
from weave_airflow.model.tables import Column, Table
from weave_airflow.sql.names import Database
from weave_airflow.sql.statement import Name

T = TypeVar("T")

# A table that stays locked would otherwise cost a wait for each statement that names it.
_MOST_LOCK_WAITS = 10


class UnverifiedError(Exception):
    def __init__(self, unverified: Unverified) -> None:
        self.unverified = unverified


@dataclass
class Link:
    """A database, and either a way to ask it or the reason why there is none."""

    conn_id: str | None
    # None where it is not known.
    engine: Engine | None
    database: Database
    compiler: Compiler | Unverified
    # It could be asked at other times.
    is_away: bool = False
    # It is a saved catalog, which knows nothing of syntax, types or functions.
    knows_only_names: bool = False
    _no_catalogue: bool = False
    _lock_waits: int = 0
    _tables: dict[Table, tuple[Column, ...] | None] = field(default_factory=dict)

    def prepare(self, sql: str, search_path: tuple[str, ...]) -> Refusal | None:
        return self._ask(lambda compiler: compiler.prepare(sql, search_path))

    def columns(self, query: str, search_path: tuple[str, ...]) -> tuple[Column, ...] | None:
        return self._ask(lambda compiler: compiler.columns(query, search_path))

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(
            self.database, (self.engine and self.engine.describe) or CatalogueQueries(), self._catalogue_rows
        )

    def _catalogue_rows(self, query: str) -> list[list[str]]:
        if self._no_catalogue or (rows := self._ask(lambda compiler: compiler.catalogue_rows(query))) is None:
            self._no_catalogue = True
            raise UnverifiedError(Unverified(f'the catalogue of "{self.conn_id}" could not be read'))
        return rows

    def bodies(self, query: str | None, name: Name) -> list[str] | None:
        """Runs the engine's query for routines or for triggers. None if that fails, or a body cannot be read."""
        if query and re.fullmatch(r"[\w$]*", name.schema + name.name):
            with suppress(UnverifiedError):
                rows = self._catalogue_rows(
                    query.format(schema=f"'{name.schema.lower()}'", name=f"'{name.name.lower()}'")
                )
                return None if ["?"] in rows else [body for (body,) in rows]
        return None

    def columns_of(self, table: Table) -> tuple[Column, ...] | None:
        """None if the database has no such table."""
        if table not in self._tables:
            name = self.database.dialect.quote(table.schema, table.name)
            self._tables[table] = self.columns(f"SELECT * FROM {name}", ())
        return self._tables[table]

    def exists(self, table: Table) -> bool | None:
        try:
            return self.columns_of(table) is not None if table.name else self.catalogue.has_schema(table.schema)
        except UnverifiedError:
            return None

    def close(self) -> None:
        if not isinstance(self.compiler, Unverified):
            with suppress(Exception):
                self.compiler.close()

    def _ask(self, question: Callable[[Compiler], T]) -> T:
        if isinstance(self.compiler, Unverified):
            raise UnverifiedError(self.compiler)
        try:
            return question(self.compiler)
        except LockedError:
            unverified = Unverified(f'a table on "{self.conn_id}" was locked', interrupted=True)
            self._lock_waits += 1
            give_up = self._lock_waits >= _MOST_LOCK_WAITS
        except UnavailableError as error:
            unverified, give_up = unavailable(self.conn_id, error), True
        if give_up:
            self.close()
            self.compiler, self.is_away = unverified, True
        raise UnverifiedError(unverified)


def unavailable(conn_id: str | None, why: UnavailableError | str) -> Unverified:
    return Unverified(f'the database of "{conn_id}" {why}', interrupted=True)
