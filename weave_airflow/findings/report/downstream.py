"""Which tasks read or write the table that a finding is about, among the DAGs that its reader may see."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from weave_airflow.checks.catalogue import RULES
from weave_airflow.model.across.graph import TableUse
from weave_airflow.model.finding import Answer, Finding


class Downstream:
    def __init__(self, uses: Iterable[tuple[str, TableUse]]) -> None:
        self._readers: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self._written: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._writers: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for dag_id, use in uses:
            if use.writes:
                self._writers[use.table_id].add((dag_id, use.task_id))
                self._written[dag_id, use.task_id].add(use.table_id)
            else:
                self._readers[use.table_id].add((dag_id, use.task_id))

    def listed_on(self, finding: Finding) -> Finding:
        about, rule = finding.about, RULES.get(finding.rule)
        if about.input_id:
            return finding.with_about(upstream=tuple(sorted(self._writers[about.input_id])))
        if finding.answer is not Answer.PROBLEM or not (about.table_id or (rule and rule.lists_downstream)):
            return finding
        sources = {(finding.dag_id, task_id) for task_id in about.failed_tasks or [finding.task_id or ""]}
        tables = (
            {about.table_id} if about.table_id else {table for source in sources for table in self._written[source]}
        )
        readers = {reader for table in tables for reader in self._readers[table]} - sources
        return finding.with_about(downstream=tuple(sorted(readers)))
