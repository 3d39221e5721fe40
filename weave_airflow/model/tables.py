"""Tables, and what tasks do to them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from weave_airflow.model.across.graph import Pairs
from weave_airflow.model.definition import Use
from weave_airflow.model.finding import stable_id
from weave_airflow.model.verdict import IncompleteReason

_id_of_key = lru_cache(maxsize=4096)(stable_id)


@dataclass(frozen=True, slots=True, order=True)
class Table:
    """Names are as the engine compares them. A part that the engine lacks, or that is not known, is empty."""

    server: str
    catalog: str
    schema: str
    name: str
    # The SQL left out a part of the name, and the database was not asked which it means.
    assumed: bool = field(default=False, compare=False)

    @property
    def label(self) -> str:
        return self.name if self.schema in ("", "main") else f"{self.schema}.{self.name}"

    @property
    def id(self) -> str:
        """Stands for the table in findings and the store, where its key would show a host."""
        return _id_of_key(self.key)

    @property
    def key(self) -> str:
        return "\x1f".join((self.server, self.catalog, self.schema, self.name))

    @classmethod
    def of_key(cls, key: str) -> Table:
        server, catalog, schema, name = key.split("\x1f", 3)
        return cls(server, catalog, schema, name)


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    type: str | None = None


def is_named(label: str, patterns: Iterable[str]) -> bool:
    """Whether a setting's patterns name a table, by its label or its name alone, in any case."""
    names = (label, label.rpartition(".")[2], label if "." in label else f"main.{label}")
    return any(fnmatchcase(name.lower(), pattern.lower()) for name in names for pattern in patterns)


class KnownBy(StrEnum):
    DEFINITION = "definition"
    OUTLET = "outlet"
    OBSERVATION = "observation"


@dataclass(frozen=True, slots=True)
class Files:
    """What one run wrote of a dataset."""

    # Each file or folder's URI, with the options that open its file system.
    parts: Mapping[str, Mapping[str, Any]] = field(repr=False)
    is_parquet: bool = False
    # A folder's older files are not this run's.
    since: float = 0.0
    # Where it was seen as they were uploaded, and there is no more to be read.
    size: int | None = None

    def are_parquet(self, paths: Iterable[str]) -> bool:
        """By how they were written, or by their names."""
        return self.is_parquet or all(path.lower().endswith((".parquet", ".pq")) for path in paths)


@dataclass(frozen=True, slots=True)
class Write:
    """A table whose rows a task changes, and the way to it: a connection, or the URI of a table that needs none."""

    table: Table
    kind: Use
    known_by: KnownBy
    conn_id: str | None = None
    database: str | None = None
    uri: str | None = None
    files: Files | None = None
    options: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, order=True)
class ColumnsRead:
    table: Table
    names: tuple[str, ...] = ()
    # It uses a column of each of these names, which may be this table's.
    guessed: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, order=True)
class ColumnsMade:
    source: Table
    target: Table
    pairs: Pairs


@dataclass(frozen=True, slots=True)
class TaskTables:
    reads: frozenset[Table] = frozenset()
    replaces: frozenset[Table] = frozenset()
    # Rows are added or changed, and others kept.
    appends: frozenset[Table] = frozenset()
    clears: frozenset[Table] = frozenset()
    drops: frozenset[Table] = frozenset()
    # Tables and views whose columns it sets, by creating, altering or renaming.
    shapes: frozenset[Table] = frozenset()
    # Those of them that it brings into being.
    makes: frozenset[Table] = frozenset()
    renames_away: frozenset[Table] = frozenset()
    # Functions, types and the like that it creates. "*" stands for an extension's many.
    objects: frozenset[str] = frozenset()
    # Why these may not be all.
    incomplete_reason: IncompleteReason = None
    # Each table or view that it makes, with one that it is made from.
    sources: frozenset[tuple[Table, Table]] = frozenset()
    views: frozenset[Table] = frozenset()
    # These two are of a run that was watched: that it was, and each server with who it said that it is.
    was_watched: bool = False
    identities: frozenset[tuple[str, str]] = frozenset()
    # So are these, as far as its statements could be followed to columns. The last has the tables that dbt used.
    columns_read: frozenset[ColumnsRead] = frozenset()
    columns_made: frozenset[ColumnsMade] = frozenset()
    of_dbt: frozenset[Table] = frozenset()

    @property
    def writes(self) -> frozenset[Table]:
        return self.replaces | self.appends

    @property
    def changes(self) -> frozenset[Table]:
        return self.writes | self.clears | self.drops | self.shapes | self.renames_away

    def together_with(self, other: TaskTables) -> TaskTables:
        sets = {
            f.name: getattr(self, f.name) | getattr(other, f.name)
            for f in fields(self)
            if f.name != "incomplete_reason"
        }
        return TaskTables(**sets, incomplete_reason=self.incomplete_reason or other.incomplete_reason)
