from collections.abc import Sequence
from itertools import takewhile

from weave_airflow.checks.baseline import MIN_BASELINE
from weave_airflow.checks.rule import Accepting, DagRule
from weave_airflow.checks.runs.each_task import each_task, has_run
from weave_airflow.model.snapshot import Dag, Ending, Run
from weave_airflow.model.verdict import Problem
from weave_airflow.model.wording import moment


def judge(task_id: str, runs: Sequence[Run], dag: Dag) -> Problem | None:
    # A run that fails or is stopped skips tasks for that reason.
    if runs[0].ending is not Ending.SUCCEEDED or task_id not in runs[0].skipped_tasks:
        return None
    green = [r for r in dag.runs if r.ending is Ending.SUCCEEDED and not r.backfill and r.ended_at <= runs[0].ended_at]
    streak = list(takewhile(lambda run: task_id in run.skipped_tasks, green))
    before = [run for run in green[len(streak) :] if task_id in run.task_seconds or task_id in run.skipped_tasks]
    if len(before) < MIN_BASELINE or any(task_id in run.skipped_tasks for run in before) or streak[-1] not in runs:
        return None
    # Of a row of skipped tasks, the first tells the story.
    if any(task_id in task.downstream and task.task_id in runs[0].skipped_tasks for task in dag.tasks):
        return None
    when = f"its last {len(streak)} runs, since" if streak[1:] else "the run that ended on"
    text = f"It was skipped in {when} {moment(streak[-1].ended_at)}, and ran in all {len(before)} before."
    is_new_day = any(run.due_at.weekday() >= 5 for run in streak[:1]) and all(
        run.due_at.weekday() < 5 for run in before
    )
    return Problem(
        text,
        (streak[-1].key,),
        details={"streak": len(streak), "since": streak[-1].ended_at.isoformat(), "runs": len(before)},
        task_id=task_id,
    ).doubted("no earlier run fell at a weekend" * is_new_day)


RULE = DagRule(
    id="runs.skipped",
    title="Task that always ran is skipped",
    checks="That no task was skipped in the DAG's last run which had run in every green run of the last 100 days, and "
    "in at least four. Such a run is green, so nothing else tells of it. Where one skip leads to others, only the "
    "first task is named.",
    leaves_out="A task that has been skipped before, as on a branch; skips in a run that failed; a mapped task of "
    "which any instance ran. The finding ends once the skips fill the recent runs.",
    advice="Read the log of the task, or of the branch or short circuit before it. Often an input has stopped coming.",
    applies=has_run,
    accepting=Accepting(),
    judge=each_task(judge),
)
