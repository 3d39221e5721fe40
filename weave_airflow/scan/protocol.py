"""What the parts of a scan hand each other. None of it is public."""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from weave_airflow.checks.rule import Needs
from weave_airflow.model.across.history import Past, Question
from weave_airflow.model.finding import Outcome
from weave_airflow.model.snapshot import Dag


@dataclass(frozen=True, slots=True)
class Shard:
    """A share of the DAGs. It is named by number, so that the `weave` DAG shows no other DAG's id."""

    number: int
    of: int

    def holds(self, dag_id: str) -> bool:
        return zlib.crc32(dag_id.encode()) % self.of == self.number


@dataclass(frozen=True, slots=True)
class Plan:
    started_at: datetime
    shards: int


@dataclass(frozen=True, slots=True)
class SnapshotPage:
    as_of: datetime
    dags: tuple[Dag, ...]
    next_after: str | None
    parses: Mapping[str, str] = field(default_factory=dict)
    # The fingerprints of the stored graphs.
    graphs: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class NewParses:
    by_dag: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Failure:
    family: str
    shard: Shard


@dataclass(frozen=True, slots=True)
class Publication:
    started_at: datetime
    outcomes: tuple[Outcome, ...]
    failures: tuple[Failure, ...] = ()


class Source(ABC):
    """Where a scanner's DAGs come from."""

    @abstractmethod
    def pages(self, needs: Needs) -> Iterator[SnapshotPage]: ...

    def definition(self, dag_id: str) -> Dag | None:
        """Gives a DAG from outside the pages, for the tables that its tasks make."""
        return None

    def past(self, question: Question) -> Past:
        return Past()

    def keep_parses(self, by_dag: Iterable[tuple[str, str]]) -> None:  # noqa: B027
        """Stores them for the next scan, if it can."""
