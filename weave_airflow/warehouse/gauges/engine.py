"""What measuring asks of a SQL engine."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from weave_airflow.engines.compiling import UnavailableError
from weave_airflow.engines.profiling import Budget, UnmeasuredError
from weave_airflow.model.binning import Quantiles
from weave_airflow.model.tables import Table

MISSING = "did not exist when the task ended"
LOCKED = "was locked"
DENIED = "may not be read by the task's connection"
NOT_A_TABLE = "is a view, or is stored elsewhere"

# NaN and both infinities fail it.
FINITE = "BETWEEN -1.7976931348623157e308 AND 1.7976931348623157e308"


@contextmanager
def reasons_only() -> Iterator[None]:
    """A driver's own text may quote a credential or a value."""
    try:
        yield
    except UnmeasuredError:
        raise
    except UnavailableError as error:
        raise UnmeasuredError(f"is in a database that {error}") from None
    except Exception as error:  # noqa: BLE001
        raise UnmeasuredError(f"could not be measured ({type(error).__name__})") from None


def quoted(*parts: str, mark: str = '"') -> str:
    return ".".join(mark + part.replace(mark, mark * 2) + mark for part in parts if part)


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    # Its name, quoted.
    sql: str
    type: str
    # Where the type does not say, an aggregate that does.
    decimal: bool | str
    # Where the engine has a faster way than count(column).
    filled: str = ""


@dataclass(frozen=True, slots=True)
class TableSchema:
    """What the catalogue says of a table."""

    # Its name, quoted.
    sql: str
    fields: tuple[Field, ...]
    estimated_rows: float = 0


class Engine(Protocol):
    """One open connection. It raises UnmeasuredError, and holds no lock between two calls."""

    # On fast hardware, so that only a hopeless count is skipped.
    cells_per_second: float

    def schema_of(self, table: Table, budget: Budget) -> TableSchema | None:
        """None if the table does not exist."""

    def rows(self, query: str, budget: Budget) -> Sequence[Sequence[Any]]: ...

    def quantiles(
        self, described: TableSchema, fields: Sequence[Field], share: float, points: int, budget: Budget
    ) -> Mapping[str, Quantiles]:
        """From that share of the rows, picked one by one, and the same ones every time."""

    def close(self) -> None: ...


@runtime_checkable
class Overlapping(Protocol):
    """An engine that takes a sample with one process, and so gains from counting meanwhile on another connection."""

    def rough_rows(self, described: TableSchema, budget: Budget) -> int:
        """Quickly, and the same for the same rows, which the catalogue's estimate is not."""

    def spare_a_process(self, budget: Budget) -> None:
        """Its later queries use one fewer than the server would give them."""
