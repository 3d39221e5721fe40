"""What a task's tables held when it finished."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any

from weave_airflow.model.batch import Batches
from weave_airflow.model.dbt import DbtResults
from weave_airflow.model.tables import TaskTables
from weave_airflow.model.verdict import IncompleteReason

# These two limit the comparison of spread alone. Rows and empty values are still counted.
MOST_SPREAD_ROWS = 5_000_000
MOST_SPREAD_SECONDS = 10
TOO_MANY_ROWS = f"held more than {MOST_SPREAD_ROWS:,} rows"
TOO_SLOW = f"took more than {MOST_SPREAD_SECONDS} seconds to compare"
NO_SKETCHES = "is on an engine where Weave only counts"
RESTRICTED = "is restricted by row access rules, so it is not measured"


@dataclass(frozen=True, slots=True)
class Sketch:
    """How many of a decimal column's finite values lie between rounded edges. It holds no row's value."""

    # How many values were counted: all, or a sample.
    count: int
    # There are none where the values are too few to hide among each other.
    edges: tuple[float, ...] = ()
    # One more than the edges. A bin takes in its upper edge, and the first and last are open-ended.
    counts: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Spread:
    """One version of a table. A column with no finite value has no sketch."""

    rows: int
    sketches: Mapping[str, Sketch] = field(default_factory=dict)
    # Why there are no sketches, to follow the table's name: "held more than 5,000,000 rows".
    incomplete_reason: IncompleteReason = None
    seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class ColumnCount:
    name: str
    type: str
    nulls: int
    decimal: bool = False


# Given as the context of a dump, it has each table's counts written by column.
BY_COLUMN = {"by_column": True}


class Columns(Sequence[ColumnCount]):
    """A table's NULLs as one array, beside a layout that is read once for all the runs that share it."""

    __slots__ = ("layout", "nulls")

    def __init__(self, layout: str, nulls: Sequence[int]) -> None:
        # JSON of three arrays: the names, the types, and which are decimal.
        self.layout, self.nulls = layout, nulls

    @classmethod
    def of(cls, columns: Sequence[ColumnCount]) -> Columns:
        arrays = [[getattr(each, part) for each in columns] for part in ("name", "type", "decimal")]
        return cls(json.dumps(arrays, separators=(",", ":")), [each.nulls for each in columns])

    @property
    def names(self) -> list[str]:
        return _arrays(self.layout)[0]

    @property
    def has_decimal(self) -> bool:
        return any(_arrays(self.layout)[2])

    def __iter__(self) -> Iterator[ColumnCount]:
        names, types, decimal = _arrays(self.layout)
        return map(ColumnCount, names, types, self.nulls, decimal)

    def __getitem__(self, place: Any) -> Any:
        return tuple(self)[place]

    def __len__(self) -> int:
        return len(self.nulls)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return repr(tuple(self))

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        """It reads either form. A task writes one object for each column."""
        from pydantic_core import core_schema as schema

        def dump(columns: Columns, info: Any) -> Any:
            return [columns.layout, columns.nulls] if info.context == BY_COLUMN else [asdict(each) for each in columns]

        forms = [
            schema.no_info_after_validator_function(lambda pair: cls(*pair), handler(tuple[str, list[int]])),
            schema.no_info_after_validator_function(cls.of, handler(tuple[ColumnCount, ...])),
        ]
        dumping = schema.plain_serializer_function_ser_schema(dump, info_arg=True)
        return schema.union_schema([*forms], mode="left_to_right", serialization=dumping)


@lru_cache(maxsize=4096)
def _arrays(layout: str) -> list[list[Any]]:
    arrays: list[list[Any]] = json.loads(layout)
    return arrays


@dataclass(frozen=True, slots=True)
class Counts:
    rows: int
    columns: Columns
    # Of files, in bytes.
    size: int | None = None
    # Nothing else was read, so the rows and columns say nothing.
    only_size: bool = False
    # Its NULLs were not counted. Either the table is large, its batch was measured and its rows were counted up to a
    # limit; or the count is its catalogue's.
    only_rows: bool = False


@dataclass(frozen=True, slots=True)
class TableState:
    # Stands for the table's key, which names a host.
    id: str
    label: str
    taken_at: datetime
    started_at: datetime | None = None
    counts: Counts | None = None
    after: Spread | None = None
    # None where it was not looked at first. A table that did not exist had no rows.
    before: Spread | None = None
    # Why there are no counts, to follow the table's name: "was locked".
    incomplete_reason: IncompleteReason = None
    restricted: bool = False
    batches: Batches | None = None
    # Why there are none, to follow the table's name.
    no_batches: str | None = None

    @property
    def has_own_before(self) -> bool:
        """Otherwise its spread is compared with an earlier run's."""
        return bool(self.before and (self.before.rows or self.before.incomplete_reason))


@dataclass(frozen=True, slots=True)
class Measurement:
    """What one task measured in one run."""

    tables: tuple[TableState, ...] = ()
    # What measuring added to the task's time.
    seconds: float = 0.0
    # The tables that it was seen to use.
    observed: TaskTables | None = None
    # Why it may have written other tables too.
    incomplete_reason: IncompleteReason = None
    # It was watched from start to end, and changed no table.
    wrote_nothing: bool = False
    # These are the only parts that a task leaves if it fails. The second is the id of a connection that did not open.
    dbt: DbtResults | None = None
    unreached: str | None = None
