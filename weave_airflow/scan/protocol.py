"""What a scan's tasks exchange with Weave's routes. None of it is public."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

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
