"""What a task remembers of each table from run to run. It travels in XCom, so a cleared run forgets its own part."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from weave_airflow.model.batch import Batch, Cut
from weave_airflow.model.measurement import TableState

MOST_BATCHES = 100
MOST_DETAILED = 42


@dataclass(frozen=True, slots=True)
class Mark:
    """A place in a column, kept as a round value and the rows from there on, so that it is no row's own value."""

    # A literal.
    floor: str
    rows: int


@dataclass(frozen=True, slots=True)
class Profile:
    """What is counted besides each column's own figures."""

    # The columns that it was learned for.
    signature: str = ""
    keys: tuple[str, ...] = ()
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Memory:
    cut: Cut = Cut.WHOLE
    column: str | None = None
    # The column has been seen to follow the runs, or has not.
    is_proven: bool = False
    rejected: tuple[str, ...] = ()
    # How far the table had come: its last day, or a mark.
    day: datetime | None = None
    mark: Mark | None = None
    # When the run was due that last advanced it, whether each run has, and how many in a row have not since.
    advanced_at: datetime | None = None
    always_advances: bool = True
    stalls: int = 0
    # The table's rows, if they were few enough to count.
    rows: int | None = None
    profile: Profile = Profile()
    # Newest first.
    series: tuple[Batch, ...] = ()
    # By key, the faulty batches that are still in the table. One that is no day has its two marks.
    open: Mapping[str, tuple[Mark | None, Mark | None]] = field(default_factory=dict)
    # For the gate: when each of the last runs was due, and the whole table after it.
    wholes: tuple[tuple[datetime, TableState], ...] = ()
