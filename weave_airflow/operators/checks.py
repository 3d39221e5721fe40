"""One operator for each family of checks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import BaseOperator

if TYPE_CHECKING:
    from airflow.sdk import Context


class CheckOperator(BaseOperator):
    """Judges one shard of DAGs by one family, and puts the findings in XCom. Its log holds only counts."""

    family: ClassVar[str]

    def __init__(self, *, shard: dict[str, int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.shard = shard

    def execute(self, context: Context) -> None:
        from pydantic import TypeAdapter

        from weave_airflow.checks.catalogue import FAMILIES
        from weave_airflow.checks.engine import judge
        from weave_airflow.client import task_client
        from weave_airflow.model import snapshot
        from weave_airflow.model.finding import Answer, Outcome
        from weave_airflow.protocol import FINDINGS_XCOM_KEY, SnapshotPage

        outcomes: list[Outcome] = []
        after: str | None = ""
        with task_client(context) as server:
            while after is not None:
                page = server.get("/internal/snapshot", SnapshotPage, after=after, **self.shard)
                known = snapshot.Context(page.as_of)
                outcomes += [judge(FAMILIES[self.family], dag, known, page.as_of) for dag in page.dags]
                after = page.next_after
                self.log.info("DAGs judged so far: %d", len(outcomes))
        answers = [finding.answer for outcome in outcomes for finding in outcome.findings]
        self.log.info("Problems: %d. Unchecked: %d.", answers.count(Answer.PROBLEM), answers.count(Answer.UNCHECKED))
        context["ti"].xcom_push(FINDINGS_XCOM_KEY, TypeAdapter(list[Outcome]).dump_json(outcomes).decode())


class RunChecksOperator(CheckOperator):
    """Failed runs, slow runs, and failures hidden in green runs."""

    family = "runs"


CHECK_OPERATORS: tuple[type[CheckOperator], ...] = (RunChecksOperator,)
