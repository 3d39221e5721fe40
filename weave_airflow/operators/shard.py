"""What the tasks that are mapped over shards have in common."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from weave_airflow.operators.own import OwnOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

    from weave_airflow.model.finding import Outcome
    from weave_airflow.scan.client import TaskClient
    from weave_airflow.scan.protocol import SnapshotPage
    from weave_airflow.scan.scanner import Scanner


class ShardOperator(OwnOperator):
    def __init__(self, *, shard: dict[str, int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.shard = shard

    def pages(self, server: TaskClient, **wanted: bool) -> Iterator[SnapshotPage]:
        from weave_airflow.scan.protocol import SnapshotPage

        after: str | None = ""
        while after is not None:
            page = server.get("/internal/snapshot", SnapshotPage, after=after, **wanted, **self.shard)
            yield page
            gc.collect(1)  # each answer's bytes are in a cycle, and a scan seldom collects
            after = page.next_after

    def parsed_pages(self, server: TaskClient, judge: Scanner) -> Iterator[SnapshotPage]:
        """Lends each page the parses of earlier scans, and stores those that working on it adds."""
        from weave_airflow.scan.client import ServerError
        from weave_airflow.scan.protocol import NewParses

        for page in self.pages(server, runs=False, parsed=True):
            judge.recall(page.parses)
            yield page
            try:
                if new := judge.new_parses(page.dags):
                    server.post("/internal/parses", NewParses(new), type(None))
            except ServerError as error:
                self.remarks.append(f"The next scan will parse this SQL again. {error}")

    def hand_over(self, context: Context, server: TaskClient, outcomes: list[Outcome]) -> None:
        from weave_airflow.model.finding import Outcome
        from weave_airflow.model.keys import FINDINGS_XCOM_KEY

        context["ti"].xcom_push(FINDINGS_XCOM_KEY, server.seal.close(outcomes, list[Outcome]))
        self.remarks.append("The findings are in XCom, sealed.")
