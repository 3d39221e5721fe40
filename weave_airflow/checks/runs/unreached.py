from collections.abc import Sequence
from dataclasses import replace

from weave_airflow.model.snapshot import Run
from weave_airflow.model.verdict import Problem


def with_connection(problem: Problem, run: Run, task_ids: Sequence[str]) -> Problem:
    """Where all of these tasks failed for want of one connection, that is the cause."""
    wanted = {measured.unreached if (measured := run.measurements.get(task_id)) else None for task_id in task_ids}
    if len(wanted) != 1 or (conn_id := wanted.pop()) is None:
        return problem
    cause = f'the connection "{conn_id}" could not be opened'
    return replace(problem, text=f"{problem.text} T{cause[1:]}.", about=replace(problem.about, cause=cause))
