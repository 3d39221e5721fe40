"""Short ways to write snapshots."""

from datetime import UTC, datetime, timedelta

from weave_airflow.checks.engine import judge
from weave_airflow.checks.runs import RUNS
from weave_airflow.engines.registry import engine_named
from weave_airflow.model.snapshot import Context, Dag, Ending, Run, Task

NOW = datetime(2026, 12, 25, 9, tzinfo=UTC)


def run(ending=Ending.SUCCEEDED, *, seconds=10.0, **fields):
    return {"ending": ending, "task_seconds": seconds if isinstance(seconds, dict) else {"load": seconds}, **fields}


def failed(*tasks):
    return run(Ending.FAILED, failed_tasks=tasks or ("load",))


def dag_with(*runs, every=timedelta(days=1), last=NOW - timedelta(minutes=30), dag_id="sales"):
    """Runs come oldest first. A number is a run that succeeded in that many seconds."""
    made = []
    for age, fields in enumerate(reversed(runs)):
        at = last - age * every
        fields = fields if isinstance(fields, dict) else run(seconds=float(fields))
        made.append(Run(run_id=f"run_{len(runs) - age}", due_at=at, ended_at=at, **fields))
    return Dag(dag_id, (Task("load"), Task("tidy")), tuple(made))


def said(rule, dag, now=NOW):
    return [finding for finding in judge(RUNS, dag, Context(now), now).findings if finding.rule == rule]


def dialect_of(name):
    return engine_named(name).dialect
