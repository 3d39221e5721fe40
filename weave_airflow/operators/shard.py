"""What the tasks that are mapped over shards have in common."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator

if TYPE_CHECKING:
    from weave_airflow.client import TaskClient
    from weave_airflow.protocol import SnapshotPage


class ShardOperator(BaseOperator):
    def __init__(self, *, shard: dict[str, int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.shard = shard

    def pages(self, server: TaskClient, *, runs: bool) -> Iterator[SnapshotPage]:
        from weave_airflow.protocol import SnapshotPage

        after: str | None = ""
        seen = 0
        while after is not None:
            page = server.get("/internal/snapshot", SnapshotPage, after=after, runs=runs, **self.shard)
            yield page
            after, seen = page.next_after, seen + len(page.dags)
            self.log.info("DAGs done so far: %d", seen)
