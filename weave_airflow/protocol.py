"""What Weave's tasks and callback exchange with its routes. None of it is public."""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from weave_airflow.model.finding import Outcome
from weave_airflow.model.snapshot import Dag

SCAN_DAG_ID = "weave"
DIGEST_DAG_ID = "weave_digest"
FINDINGS_XCOM_KEY = "weave_findings"
INDEX_XCOM_KEY = "weave_index"
MEASUREMENT_XCOM_KEY = "weave_measurement"
OUTCOME_XCOM_KEY = "weave_outcome"
HANDSHAKE_XCOM_PREFIX = "weave.handshake."

TASK_HEADER = "X-Weave-Task"
NONCE_HEADER = "X-Weave-Nonce"
SECRET_HEADER = "X-Weave-Secret"
# Airflow masks the value of a Variable with "secret" in its name.
SECRET_VARIABLE = "weave_callback_secret"


def handshake_key(task_instance_id: str, nonce: str) -> str:
    """The hash is the key, not the value: an XCom backend may keep values where the server cannot look."""
    return HANDSHAKE_XCOM_PREFIX + hashlib.sha256(f"{task_instance_id}:{nonce}".encode()).hexdigest()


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
