"""A dependency to add."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Edge:
    dag_id: str
    upstream: str
    downstream: str
