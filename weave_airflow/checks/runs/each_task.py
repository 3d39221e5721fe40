"""What the rules on each task's runs share.

They are rules about the DAG that point at tasks. How a task ran says nothing of its SQL or its data, so none of them
makes a task count as checked.
"""

from collections.abc import Callable, Iterable, Sequence

from weave_airflow.checks.baseline import MIN_BASELINE, Point
from weave_airflow.checks.runs.no_runs import no_runs
from weave_airflow.model.snapshot import RECENT_DAYS, Context, Dag, Ending, Run
from weave_airflow.model.verdict import Problem, Unchecked, Verdict, verdict_of
from weave_airflow.model.wording import count, quoted

# Airflow's own work around a task varies by a second or two.
MIN_SECONDS = 3.0
MIN_SHARE = 0.25


class ShortHistoryError(Exception):
    """The task has too few runs to be judged."""


def each_task(
    judge_task: Callable[[str, Sequence[Run], Dag], Problem | None],
) -> Callable[[Dag, Context], Verdict]:
    """`judge_task` is given the recent runs, newest first."""

    def judge(dag: Dag, context: Context) -> Verdict:
        runs = context.once("no backfills", lambda: dag.recent_runs(context.now, backfills=False))
        if not runs:
            only_backfills = Unchecked(f"its only runs in the last {RECENT_DAYS} days were backfills")
            return only_backfills if dag.recent_runs(context.now) else no_runs(dag, context)
        if len(runs) <= MIN_BASELINE:
            had = count(len(runs) - 1, "finished run") if runs[1:] else "no finished run"
            return Unchecked(f"it has had {had} before its last, and a baseline needs {MIN_BASELINE}")
        problems, young = [], []
        for task_id in dag.task_ids:
            try:
                problems.append(judge_task(task_id, runs, dag))
            except ShortHistoryError:
                young.append(task_id)
        return verdict_of([*filter(None, problems), *too_young(young)])

    return judge


def too_young(task_ids: Sequence[str]) -> Iterable[Unchecked]:
    have = "has" if len(task_ids) == 1 else "have"
    return [Unchecked(f"{quoted(task_ids)} {have} not succeeded in {MIN_BASELINE} earlier runs")] if task_ids else []


def has_run(dag: Dag) -> bool:
    """Of a DAG that has not, the other run rules already say so."""
    return bool(dag.runs)


def succeeded(task_id: str, run: Run) -> bool:
    is_timed = task_id in run.task_seconds and run.ending in (Ending.SUCCEEDED, Ending.FAILED) and not run.backfill
    return is_timed and task_id not in run.failed_tasks and task_id not in run.skipped_tasks


def seconds_of(task_id: str, runs: Iterable[Run]) -> list[float]:
    return [run.task_seconds[task_id] for run in runs if succeeded(task_id, run)]


def times(task_id: str, runs: Iterable[Run]) -> list[Point]:
    return [Point(run.due_at, run.task_seconds[task_id]) for run in runs if succeeded(task_id, run)]
