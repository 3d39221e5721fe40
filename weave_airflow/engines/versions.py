"""What the counting and sketching ask of a table format."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import pyarrow as pa


class VersionGoneError(Exception):
    """It was vacuumed or expired, or the table was dropped and made again."""


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    type: str

    @property
    def decimal(self) -> bool:
        return re.fullmatch(r"float|double|decimal\(\d+,[1-9]\d*\)", self.type) is not None


@dataclass(frozen=True, slots=True)
class Version:
    columns: tuple[Column, ...]
    # These two hold only what the metadata gives exactly.
    rows: int | None
    nulls: Mapping[str, int]
    # With the rows that are marked deleted, and without those of files that record no count.
    stored_rows: int
    # Streams the named columns, in no fixed order of rows.
    read: Callable[[Sequence[str]], Iterator[pa.RecordBatch]]


class History(Protocol):
    """A table as it stood when it was opened."""

    def mark(self) -> str | None:
        """Names the latest version, if there is one."""

    def latest(self) -> Version: ...

    def back_from(self, mark: str) -> Iterator[Version]:
        """That version, then each earlier one. Raises VersionGoneError on reaching one that is no longer kept."""


def type_name(written: str | Mapping[str, Any]) -> str:
    """From either format's JSON schema, less the field ids, which change when a table is made again."""
    if isinstance(written, str):
        return written.replace(" ", "")
    if written["type"] == "struct":
        inner = [f"{field['name']}: {type_name(field['type'])}" for field in written["fields"]]
    else:
        keys = ("element", "elementType", "key", "keyType", "value", "valueType")
        inner = [type_name(written[key]) for key in keys if key in written]
    return f"{written['type']}<{', '.join(inner)}>"
