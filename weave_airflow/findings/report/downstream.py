"""Which tasks read or write the table that a finding is about, among the DAGs that its reader may see."""

from __future__ import annotations

from weave_airflow.checks.catalogue import RULES
from weave_airflow.checks.causes.links import Links
from weave_airflow.model.finding import Answer, Finding


def with_neighbours(finding: Finding, links: Links) -> Finding:
    about, rule = finding.about, RULES.get(finding.rule)
    if about.input_id:
        return finding.with_about(upstream=tuple(sorted(links.writers[about.input_id])))
    if finding.answer is not Answer.PROBLEM or not (about.table_id or (rule and rule.lists_downstream)):
        return finding
    sources = {(finding.dag_id, task_id) for task_id in finding.tasks}
    tables = {about.table_id} if about.table_id else {table for source in sources for table in links.written[source]}
    readers = {reader for table in tables for reader in links.readers[table]} - sources
    return finding.with_about(downstream=tuple(sorted(readers)))
