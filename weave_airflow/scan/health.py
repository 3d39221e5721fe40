"""The state of each guarded load's target, read from the runs themselves and not from a scan."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy.orm import Session

from weave_airflow.airflow_io.metadata.dags import list_dag_ids
from weave_airflow.checks.rule import Needs
from weave_airflow.findings.reports import narrowed
from weave_airflow.loads.health import Health, State, health_of, real_runs, turns
from weave_airflow.model.definition import NamedTable
from weave_airflow.model.load import BROKEN, COMPLETED
from weave_airflow.model.snapshot import Dag, Task
from weave_airflow.scan.snapshot import DatabaseSource


@dataclass(frozen=True, slots=True)
class Target:
    # None where only a run can tell.
    name: str | None
    dag_id: str
    task_id: str | None
    health: Health


def targets(session: Session, dag_id: str | None) -> list[Target]:
    """Worst first."""
    now = datetime.now(UTC)
    dag_ids = narrowed(list_dag_ids(session, now), dag_id)
    found = []
    for page in DatabaseSource(session, dag_ids, now).pages(Needs.RUNS):
        for dag in page.dags:
            if dag.unreadable:
                why = "Airflow's copy of its definition could not be read"
                found.append(Target(None, dag.dag_id, None, Health(State.UNCHECKED, why)))
            for task in (task for task in dag.tasks if task.definition.is_load):
                health = health_of(task, dag, now)
                found += [Target(name, dag.dag_id, task.task_id, health) for name in _names(task, dag, now) or [None]]
    return sorted(found, key=lambda each: (list(State).index(each.health.state), each.name or "", each.dag_id))


def _names(task: Task, dag: Dag, now: datetime) -> list[str | None]:
    """Takes them from its last load, since the argument may be a template."""
    for turn in turns(task.task_id, real_runs(dag, now), (*COMPLETED, *BROKEN)):
        if turn.results:
            return list(dict.fromkeys(result.target for result in turn.results))
    steps = (step for script in task.definition.scripts for step in script.steps)
    return list(dict.fromkeys(step.name for step in steps if isinstance(step, NamedTable)))
