"""What a scan asks of a database. No compiler writes, or runs a statement of the user's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from weave_airflow.model.analysis import ErrorKind
from weave_airflow.model.tables import Column
from weave_airflow.sql.names import Database

CONNECT_SECONDS = 5
STATEMENT_SECONDS = 10
LOCK_SECONDS = 1


class UnavailableError(Exception):
    """The database cannot be asked. The text ends the sentence "its database …", and holds no credential."""


class LockedError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Refusal:
    kind: ErrorKind
    message: str
    # The missing column or table, without its qualifier.
    name: str | None = None
    position: int | None = None
    # A primary key on its table would fix it.
    wants_key: bool = False
    # Why it may not hold when the task runs, for a reason that only this engine has.
    excuse: str | None = None


class Compiler(Protocol):
    def describe(self, database: Database) -> Database:
        """Adds what only the server knows: its search path, how it compares names, and who it is."""

    def prepare(self, sql: str, search_path: tuple[str, ...]) -> Refusal | None:
        """Has the server compile one statement, and not run it."""

    def columns(self, query: str, search_path: tuple[str, ...]) -> tuple[Column, ...] | None:
        """The columns that a query would give, without running it. None if it does not compile."""

    def catalogue_rows(self, query: str) -> list[list[str]] | None:
        """Runs one of Weave's own queries of the catalogue. NULL is empty text. None if the server refuses it."""

    def close(self) -> None: ...
