"""What a task's dbt commands came to in its DAG's last run."""

from weave_airflow.checks.runs.no_runs import no_runs
from weave_airflow.model.dbt import DbtResults, Trouble
from weave_airflow.model.snapshot import Context, Dag, Run, Task
from weave_airflow.model.verdict import Unchecked
from weave_airflow.model.wording import quoted


def last_results(task: Task, dag: Dag, context: Context) -> tuple[Run, DbtResults] | Unchecked:
    runs = dag.telling_runs(context.now)
    if not runs:
        return no_runs(dag, context)
    run = runs[0]
    if (measurement := run.measurements.get(task.task_id)) and measurement.dbt:
        return run, measurement.dbt
    has_run = task.task_id in run.task_seconds and task.task_id not in run.skipped_tasks
    return Unchecked(
        "no results of dbt's were recorded in its last run" if has_run else "it did not run in its DAG's last run"
    )


def what_it_skipped(trouble: Trouble) -> str:
    return f" dbt skipped {quoted(trouble.skipped, most=10)} for it." if trouble.skipped else ""
