"""For each problem, the others that would explain it, nearest first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta

from weave_airflow.checks.causes.in_data import in_its_own_table, in_its_source
from weave_airflow.checks.causes.links import Links
from weave_airflow.model.across.graph import EVERY_COLUMN, THE_ROWS
from weave_airflow.model.finding import Finding

_FAILURES = ("runs.failed", "runs.hidden_failure")
_FAILS_A_TASK = ("config.sql", "config.allocation", "config.reference", "loads.refused", "dbt.run", "dbt.test")
_STOPS_A_DAG = ("config.import", "schedule.stopped", "schedule.invalid", "schedule.missed", "runs.failed", "runs.stuck")
_STOPS_A_TASK = ("runs.hidden_failure", "runs.skipped")
_DELAYS = ("runs.slow_task", "runs.slow", "runs.stuck")
# Runs that are further apart than this did not meet the same outage or delay.
_ONE_OCCASION = timedelta(days=1)


class Explaining:
    def __init__(self, problems: Iterable[Finding], links: Links) -> None:
        """Of the problems that name one cause, the first stands for it."""
        self._links = links
        self._of_rule: dict[tuple[str, str], list[Finding]] = defaultdict(list)
        self._of_table: dict[str, list[Finding]] = defaultdict(list)
        self._of_column: dict[tuple[str, str | None], list[Finding]] = defaultdict(list)
        self._naming: dict[str, list[Finding]] = defaultdict(list)
        for each in problems:
            self._of_rule[each.dag_id, each.rule].append(each)
            if each.about.table_id:
                self._of_table[each.about.table_id].append(each)
                # Duplicates name a column, but are of whole rows.
                column = None if each.rule == "data.duplicates" else each.about.column
                self._of_column[each.about.table_id, column].append(each)
            if each.about.cause:
                self._naming[each.about.cause].append(each)

    def causes_of(self, symptom: Finding) -> Iterator[Finding]:
        yield from self._by_rule(symptom)
        for other in self._naming.get(symptom.about.cause or "", ()):
            if other is symptom:
                return
            if symptom.about.run_id is None or _is_one_occasion(other, symptom):
                yield other

    def _by_rule(self, symptom: Finding) -> Iterable[Finding]:
        dag_id, about, why = symptom.dag_id, symptom.about, symptom.details.get("why")
        match symptom.rule:
            case "runs.failed" | "runs.hidden_failure":
                return () if about.cause else self._of_a_failure(symptom)
            case "loads.partial":
                return (each for each in self._in(dag_id, _FAILURES) if each.about.run_id == about.run_id)
            case "runs.slow":
                return self._in(dag_id, ("runs.slowing", "runs.slow_task"), symptom.details.get("slowest_task", ""))
            case "runs.slow_task":
                return self._in(dag_id, ("runs.slowing",), symptom.task_id)
            case "schedule.stopped" if why == "paused_by_airflow":
                return self._in(dag_id, ("runs.failed",))
            case "schedule.missed" if why == "not_parsed":
                return self._in(dag_id, ("config.import", "schedule.stopped"))
            case "tables.late":
                return self._of_a_late_table(symptom)
            case "tables.stale_input" if why == "data_finding":
                # A fault of whole rows touches every reader, and a column's may not.
                faults = filter(is_of_rows, self._of_table.get(about.input_id or "", ()))
                return sorted(faults, key=lambda each: each.about.column is not None)
            case "tables.stale_input":
                return self._at_its_writers(about.input_id, _FAILURES)
            case "order.across" if why != "shrinking":
                delays = self._at_its_writers(about.input_id, (*_FAILURES, *_DELAYS))
                return (each for each in delays if _is_one_occasion(each, symptom))
            case "config.sql" if about.column:
                return self._lost_columns(symptom)
        return self._of_rows(symptom) if is_of_rows(symptom) else ()

    def _in(self, dag_id: str, rules: Iterable[str], task_id: str | None = None) -> Iterator[Finding]:
        for rule in rules:
            yield from (f for f in self._of_rule.get((dag_id, rule), ()) if task_id is None or f.task_id == task_id)

    def _inputs(self, finding: Finding) -> list[str]:
        return sorted(self._links.read.get((finding.dag_id, finding.task_id or ""), ()))

    def _of_a_failure(self, failure: Finding) -> list[Finding]:
        """Each task that failed must have its reason."""
        reasons = [list(self._in(failure.dag_id, _FAILS_A_TASK, task_id)) for task_id in failure.tasks]
        return reasons[0] if reasons and all(reasons) else []

    def _of_a_late_table(self, late: Finding) -> Iterator[Finding]:
        yield from self._in(late.dag_id, _STOPS_A_DAG)
        yield from self._in(late.dag_id, _STOPS_A_TASK, late.task_id)
        for source in self._inputs(late):
            yield from (each for each in self._of_table.get(source, ()) if each.rule == "tables.late")

    def _at_its_writers(self, table_id: str | None, rules: Iterable[str]) -> Iterator[Finding]:
        for dag_id, task_id in sorted(self._links.writers.get(table_id or "", ())):
            yield from (each for each in self._in(dag_id, rules) if each.task_id in (None, task_id))

    def _lost_columns(self, error: Finding) -> Iterator[Finding]:
        name = (error.about.column or "").rpartition(".")[2].lower()
        for source in self._inputs(error):
            for each in self._of_table.get(source, ()):
                if each.rule == "data.columns" and (each.about.column or "").lower() == name:
                    yield each

    def _of_rows(self, symptom: Finding) -> Iterator[Finding]:
        task, table_id = (symptom.dag_id, symptom.task_id or ""), symptom.about.table_id or ""
        yield from (each for each in self._of_column[table_id, None] if in_its_own_table(each, symptom))
        for source, way in self._links.sources(task, table_id).items():
            if source != table_id:
                feeding = way.feeding(symptom.about.column or THE_ROWS)
                named = (f for column in (None, *sorted(feeding)) for f in self._of_column.get((source, column), ()))
                for each in self._of_table.get(source, ()) if EVERY_COLUMN in feeding else named:
                    if _came_first(each, symptom) and in_its_source(each, symptom, way):
                        yield each
        if symptom.rule == "data.orphans":
            other = symptom.details.get("references", "").rpartition(".")[0]
            for source in self._inputs(symptom):
                for each in self._of_table.get(source, ()):
                    is_short = each.rule == "data.rows" and (each.about.factor or 0) < 1
                    if is_short and each.about.table == other and _came_first(each, symptom):
                        yield each
        if symptom.rule == "data.stale" or (symptom.rule == "data.rows" and symptom.about.factor == 0):
            stale = self._in(symptom.dag_id, ("tables.stale_input", "order.across"), symptom.task_id)
            of_its_run = (each for each in stale if each.about.run_id == symptom.about.run_id)
            yield from (each for each in of_its_run if each.details.get("why") in ("load_failed", "before"))


def is_of_rows(finding: Finding) -> bool:
    return finding.rule.startswith("data.") and finding.about.table_id is not None


def _is_one_occasion(one: Finding, other: Finding) -> bool:
    first, second = (each.happened_at or each.first_seen for each in (one, other))
    return first is None or second is None or abs(first - second) <= _ONE_OCCASION


def _came_first(cause: Finding, symptom: Finding) -> bool:
    """What was wrong before its source was has a cause of its own. One task's tables are measured in any order."""
    if len({(each.dag_id, each.task_id, each.about.run_id) for each in (cause, symptom)}) == 1:
        return True
    began, followed = cause.began_at or cause.happened_at, symptom.began_at or symptom.happened_at
    return began is not None and followed is not None and began <= followed
