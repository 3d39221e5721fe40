"""A message that waits for a user."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class MessageKind(StrEnum):
    RUN_END = "run_end"
    DIGEST = "digest"


@dataclass(frozen=True, slots=True)
class Message:
    user: str
    kind: MessageKind
    created_at: datetime
    dag_id: str | None = None
    run_id: str | None = None
    finding_ids: tuple[str, ...] = ()
    id: int | None = None
