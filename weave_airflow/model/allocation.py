"""An allocation, as its operator's arguments give it. Nothing here has been validated."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class Side(StrEnum):
    """One of its tables. Each begins the names of that table's arguments."""

    SOURCE = "source"
    DRIVER = "driver"
    HIERARCHY = "hierarchy"
    RESULT = "result"


class Role(StrEnum):
    PASS_THROUGH = "pass_through"
    VALUE = "value"
    SPLIT_VALUE = "split_value"
    SOURCE_RELATION = "source_relation"
    ALLOCATION_TARGET = "allocation_target"
    NODE = "node"
    PARENT = "parent"
    DRIVER_NAME = "driver_name"
    REACH = "reach"


@dataclass(frozen=True, slots=True)
class Allocation:
    by_dimension: bool
    tables: Mapping[Side, str] = field(default_factory=dict)
    # Each column's name and role.
    columns: Mapping[Side, tuple[tuple[str, str], ...]] = field(default_factory=dict)
    filters: Mapping[Side, str] = field(default_factory=dict)
    sign_rule: str = "error"
    append: bool = False
    # For each argument that is of the wrong type, what it should be.
    malformed: Mapping[str, str] = field(default_factory=dict)
    # For each argument whose value Weave cannot have, why not.
    unknown: Mapping[str, str] = field(default_factory=dict)

    @property
    def inputs(self) -> tuple[Side, ...]:
        return (Side.SOURCE, Side.DRIVER, Side.HIERARCHY) if self.by_dimension else (Side.SOURCE, Side.DRIVER)

    def has(self, argument: str) -> bool:
        """Whether what is held of an argument, or its absence, can be believed."""
        return argument not in self.unknown and argument not in self.malformed

    def named(self, side: Side, *roles: Role) -> list[str]:
        return [name for name, role in self.columns.get(side, ()) if role in roles]
