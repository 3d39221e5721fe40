"""What differs between the last good run and the one that a problem is about."""

from __future__ import annotations

import difflib
import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from sqlalchemy.orm import Session

from weave_airflow.airflow_io.metadata.run_facts import RunFacts, Version, read_run, read_version
from weave_airflow.airflow_io.parts import DagPart
from weave_airflow.airflow_io.sdk import redact
from weave_airflow.checks.baseline import MIN_SHARE
from weave_airflow.graph.walking import inputs_of
from weave_airflow.measure.history import read_counts
from weave_airflow.model.definition import SqlText
from weave_airflow.model.finding import Finding
from weave_airflow.model.measurement import Counts
from weave_airflow.model.snapshot import LONG_RUNS
from weave_airflow.model.wording import count, listed, quoted

MOST_DIFF_LINES = 200
# Comparing takes up to the square of this.
_MOST_COMPARED_LINES = 5000
_MOST_OF_A_KIND = 10
_MOST_OF_A_VALUE = 100


@dataclass(frozen=True, slots=True)
class Change:
    kind: Literal["sql", "dag", "conf", "input"]
    text: str
    diff: str | None = None


def changes_since(
    session: Session, good: RunFacts, finding: Finding, visible: Collection[str], parts: Collection[DagPart]
) -> Iterator[Change]:
    run_id = finding.about.run_id
    bad = read_run(session, finding.dag_id, run_id) if run_id else None
    if good.version and (run_id is None or (bad and bad.version)):
        old, new = (read_version(session, finding.dag_id, each.version if each else None) for each in (good, bad))
        if old and new and old.number != new.number:
            yield from _in_code(old, new, finding.tasks, is_shown=DagPart.CODE in parts)
    if bad and DagPart.RUNS in parts:
        yield from _in_conf(good.conf, bad.conf)
    if good.ended_at and (then := finding.happened_at or finding.last_seen):
        yield from _in_inputs(session, finding, visible, good.ended_at, then)


def _in_code(old: Version, new: Version, task_ids: Collection[str], *, is_shown: bool) -> Iterator[Change]:
    def diff(before: str | None, after: str | None) -> str | None:
        return _diff(before, after, old.number, new.number) if is_shown and before and after else None

    for task_id in task_ids:
        before, after = _sql_of(old, task_id), _sql_of(new, task_id)
        if before and after and before != after:
            yield Change("sql", f'The SQL of "{task_id}" changed.', diff(before, after))
    yield Change("dag", f"The DAG went from version {old.number} to {new.number}.", diff(old.source, new.source))


def _sql_of(version: Version, task_id: str) -> str:
    tasks = (task for task in (version.dag.tasks if version.dag else ()) if task.task_id == task_id)
    steps = (step for task in tasks for script in task.definition.scripts for step in script.steps)
    return "\n".join(step.text for step in steps if isinstance(step, SqlText))


def _diff(before: str, after: str, old: int, new: int) -> str | None:
    sides = before.splitlines(), after.splitlines()
    if max(map(len, sides)) > _MOST_COMPARED_LINES:
        return f"It has over {_MOST_COMPARED_LINES:,} lines, and was not compared."
    lines = list(difflib.unified_diff(*sides, f"version {old}", f"version {new}", n=2, lineterm=""))
    more = [f"… and {count(len(lines) - MOST_DIFF_LINES, 'more line')}"] * (len(lines) > MOST_DIFF_LINES)
    return "\n".join([*lines[:MOST_DIFF_LINES], *more]) or None


def _in_conf(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[Change]:
    def shown(conf: Mapping[str, Any], key: str) -> str:
        text = json.dumps(redact(conf[key], key), ensure_ascii=False, default=str) if key in conf else "not given"
        return text if len(text) <= _MOST_OF_A_VALUE else f"{text[:_MOST_OF_A_VALUE]}…"

    keys = sorted(key for key in {*before, *after} if before.get(key) != after.get(key))
    for key in keys[:_MOST_OF_A_KIND]:
        yield Change("conf", f'In the run\'s conf, "{key}" went from {shown(before, key)} to {shown(after, key)}.')


def _in_inputs(
    session: Session, finding: Finding, visible: Collection[str], good_at: datetime, bad_at: datetime
) -> Iterator[Change]:
    inputs = inputs_of(session, finding.dag_id, finding.tasks, visible)
    counted = read_counts(session, {writer for each in inputs for writer in each.writers}, LONG_RUNS)
    changes = []
    for each in inputs:
        versions = sorted(counted.get(each.table_id, ()), key=lambda version: version[0], reverse=True)
        before, after = (next((its for at, its in versions if at <= time), None) for time in (good_at, bad_at))
        if before and after and (said := list(_differences(before, after))):
            changes.append(Change("input", f'Its input "{each.label}" {listed(said)}.'))
    yield from changes[:_MOST_OF_A_KIND]


def _differences(before: Counts, after: Counts) -> Iterator[str]:
    if abs(after.rows - before.rows) > MIN_SHARE * before.rows:
        yield f"went from {before.rows:,} to {count(after.rows, 'row')}"
    old, new = ({column.name: column.type for column in each.columns} for each in (before, after))
    if lost := [name for name in old if name not in new]:
        yield f"lost {quoted(lost)}"
    if gained := [name for name in new if name not in old]:
        yield f"gained {quoted(gained)}"
    if retyped := [name for name in old if new.get(name, old[name]) != old[name]]:
        yield f"has another type for {quoted(retyped)}"
