"""One DAG's part of the deployment's graph. It names tables by their ids, so that it shows no host."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

# In place of a column's name, all of a table's, whose names are not known.
EVERY_COLUMN = "*"
# In place of a target's column, its choice of rows: the source's column is joined on, filtered or grouped.
THE_ROWS = ""
# Each is a source's column and a target's. Two EVERY_COLUMNs say that each column keeps its name.
Pairs = tuple[tuple[str, str], ...]


def made_from(column: str, pairs: Iterable[tuple[str, str]]) -> set[str]:
    """The target's columns that one of the source's goes into."""
    return {
        column if source == target == EVERY_COLUMN else target
        for source, target in pairs
        if column == EVERY_COLUMN or source in (column, EVERY_COLUMN)
    }


class How(StrEnum):
    """How an edge is known."""

    SQL = "sql"
    # An operator's argument, or an inlet or outlet.
    DECLARED = "declared"
    RUN = "run"
    DBT = "dbt"
    # The warehouse's catalogue: a view's definition, or a table's partitions.
    CATALOGUE = "catalogue"


@dataclass(frozen=True, slots=True)
class Node:
    id: str
    label: str
    # Its engine and database, without the host.
    database: str
    conn_id: str | None = None
    # Each name and type. None where they are not known.
    columns: tuple[tuple[str, str | None], ...] | None = None
    # It holds no rows of its own, so that to read it is to read what it is made from.
    is_view: bool = False
    # Those that it has under its server's other host names.
    other_ids: tuple[str, ...] = ()
    # A task of this DAG that puts rows into it.
    writer: str | None = None


@dataclass(frozen=True, slots=True)
class TableUse:
    task_id: str
    table_id: str
    writes: bool
    # By the catalogue, the task does not name the table, but uses one that shares its rows.
    how: How = How.SQL
    # The columns that it reads, as an UPDATE does too, or None if they are not known. Then those that it may read.
    columns: tuple[str, ...] | None = None
    guessed: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Flow:
    """A table that is made from another. For the catalogue's, the task is one that uses it."""

    task_id: str
    source_id: str
    target_id: str
    how: How
    # None where they are not known.
    pairs: Pairs | None


@dataclass(frozen=True, slots=True)
class DagGraph:
    # Of all that it was worked out from.
    fingerprint: str
    # The store has it already, so the rest is left out.
    is_stored: bool = False
    nodes: tuple[Node, ...] = ()
    uses: tuple[TableUse, ...] = ()
    flows: tuple[Flow, ...] = ()
    # By task, why it may use other tables too.
    unseen: Mapping[str, str] = field(default_factory=dict)
