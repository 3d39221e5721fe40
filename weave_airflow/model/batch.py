"""The rows that one run delivered to a table, as figures. None of them gives a row's value."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

# A value is named only if this many rows share it.
MANY_ROWS = 20
# From this many values a column's level is kept to 1%, and from the second to a factor of about 1.6.
FINE_VALUES, COARSE_VALUES = 50, 5
# Stands for the key that is every column but a row's own number.
WHOLE_ROW = "*"


class Cut(StrEnum):
    """How a batch is told from the rest of its table."""

    # By the day in a column.
    DAY = "day"
    # By what a time or serial column has gained since the last run.
    SINCE = "since"
    # It is not: the table is replaced, or no column tells.
    WHOLE = "whole"


@dataclass(frozen=True, slots=True)
class Batch:
    # Its day, or what else tells it from the others.
    key: str
    at: datetime
    rows: int
    # These are by column. An old batch keeps none of them.
    # NULL, blank text and numbers that are not finite. It has every column.
    empty: Mapping[str, int] = field(default_factory=dict)
    zeros: Mapping[str, int] = field(default_factory=dict)
    # How many values are neither empty nor zero, and the mean and deviation of the logarithm of their size.
    levels: Mapping[str, tuple[int, float, float]] = field(default_factory=dict)
    # The rows that have each common value, of the columns that have few. Those with any other are under "".
    categories: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    # By key, its columns joined with commas: the rows that repeat another's.
    repeats: Mapping[str, int] = field(default_factory=dict)
    # By "column = table.column": the rows that match nothing there.
    orphans: Mapping[str, int] = field(default_factory=dict)
    # Sixteen bits of a hash of its sums: enough to tell a copy, and too few to work a value out.
    fingerprint: int | None = None
    # Of a whole table, the last day in its time column, if many rows have it.
    newest: str | None = None
    # The columns that its findings were about, with "" for none. A batch that has any is no part of a baseline.
    faults: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Batches:
    cut: Cut
    column: str | None = None
    # Newest first. The first `new` of them are this run's.
    series: tuple[Batch, ...] = ()
    new: int = 0
    # The keys of earlier ones that were faulty, and have been measured again.
    open_keys: tuple[str, ...] = ()
    # The column should have advanced in this run, and did not.
    is_stalled: bool = False
    # Rows are added to the table, so a whole one is several runs' rows.
    is_cumulative: bool = False
    declared_key: str | None = None
