"""Judges a table in the task that has just written it, for the table's memory and for the gate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from weave_airflow.checks.data import DATA, rows
from weave_airflow.checks.engine import judge
from weave_airflow.model.finding import Finding, Tier
from weave_airflow.model.measurement import Measurement, TableState
from weave_airflow.model.snapshot import Context, Dag, Ending, Run, Task


def sure_problems(states: Sequence[tuple[datetime, TableState]], now: datetime) -> list[Finding]:
    """Takes when each run was due and what it left, newest first."""
    runs = tuple(
        Run(str(place), Ending.SUCCEEDED, due_at, min(state.taken_at, now), measurements={"": Measurement((state,))})
        for place, (due_at, state) in enumerate(states)
    )
    dag = Dag("", (Task("", writes_data=True),), (replace(runs[0], ended_at=now), *runs[1:]))
    return [finding for finding in judge(DATA, dag, Context(now), now).findings if finding.tier is Tier.HIGH]


def faulty_batches(problems: Sequence[Finding], latest: str) -> tuple[dict[str, set[str]], set[str]]:
    """Gives each batch's faults by its key, and the keys of those whose faults are rows in the table."""
    faults, lasting = defaultdict[str, set[str]](set), set()
    for problem in problems:
        key = latest if problem.details["batch"] == "whole" else problem.details["batch"]
        faults[key].add(problem.about.column or "")
        if problem.rule != rows.RULE.id and problem.details.get("batch_rows"):
            lasting.add(key)
    return faults, lasting
