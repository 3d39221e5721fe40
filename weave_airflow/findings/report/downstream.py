"""Which tasks read the table that a finding is about. It is worked out for each reader, from the DAGs they may see."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from weave_airflow.model.finding import Answer, Finding, TableUse


class Downstream:
    def __init__(self, uses: Iterable[tuple[str, TableUse]]) -> None:
        self._readers: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self._written: dict[tuple[str, str], set[str]] = defaultdict(set)
        for dag_id, use in uses:
            if use.writes:
                self._written[dag_id, use.task_id].add(use.table_id)
            else:
                self._readers[use.table_id].add((dag_id, use.task_id))

    def listed_on(self, finding: Finding) -> Finding:
        if finding.answer is not Answer.PROBLEM:
            return finding
        if finding.rule == "runs.failed":
            sources = {(finding.dag_id, task_id) for task_id in finding.evidence["failed_tasks"]}
        elif finding.task_id and (finding.rule == "runs.hidden_failure" or "table_id" in finding.evidence):
            sources = {(finding.dag_id, finding.task_id)}
        else:
            return finding
        own = finding.evidence.get("table_id")
        tables = {own} if own else {table for source in sources for table in self._written[source]}
        readers = sorted({reader for table in tables for reader in self._readers[table]} - sources)
        listed = [{"dag_id": dag_id, "task_id": task_id} for dag_id, task_id in readers]
        return replace(finding, evidence={**finding.evidence, "downstream": listed})
