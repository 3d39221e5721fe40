from collections.abc import Sequence
from statistics import median

from weave_airflow.checks.baseline import MIN_BASELINE, chart, expect, is_material
from weave_airflow.checks.rule import Accepting, DagRule
from weave_airflow.checks.runs import rebase
from weave_airflow.checks.runs.each_task import (
    MIN_SECONDS,
    MIN_SHARE,
    ShortHistoryError,
    each_task,
    has_run,
    seconds_of,
    succeeded,
    times,
)
from weave_airflow.model.snapshot import Dag, Run
from weave_airflow.model.verdict import About, Problem
from weave_airflow.model.wording import duration, moment


def judge(task_id: str, runs: Sequence[Run], dag: Dag) -> Problem | None:
    run = runs[0]
    if not succeeded(task_id, run):
        return None
    seconds, *before = seconds_of(task_id, runs)
    if len(before) < MIN_BASELINE:
        raise ShortHistoryError
    if seconds < min(before) + MIN_SECONDS:
        return None
    latest, *earlier = times(task_id, runs)
    expected = expect(latest, earlier, times(task_id, (each for each in dag.runs if each.ended_at < run.ended_at)))
    if expected.ordinary or not is_material(latest.value - expected.value, expected.value, MIN_SECONDS, MIN_SHARE):
        return None
    usual = expected.value if expected.when else median(point.value for point in earlier)
    return Problem(
        f"It took {duration(latest.value)} in the run that ended on {moment(run.ended_at)}, against about "
        f"{duration(usual)} {expected.when or f'in {len(earlier)} earlier runs'}.",
        (run.key,),
        About(run.run_id),
        {"seconds": round(latest.value, 3), "usual_seconds": round(usual, 3), "runs": len(earlier)}
        | chart(latest, earlier, MIN_SECONDS, MIN_SHARE),
        task_id=task_id,
    )


RULE = DagRule(
    id="runs.slow_task",
    title="Task slower than usual",
    checks="Each task that succeeded in the DAG's last run, against its own earlier times, also where the run failed "
    "or other tasks hide it. It is slow when [ordinary variation](reports.md#confidence) does not explain its time, "
    "and that is at least 25% and three seconds over what was expected. A DAG has many tasks, so nothing weaker is "
    "reported.",
    leaves_out="A baseline needs four earlier runs in which the task succeeded. The instances of a mapped task are "
    "added up. Backfills, earlier tries, time in the queue and Weave's own measuring are not counted.",
    advice="Compare its log with an earlier run's: look for more input, a lock or a slow service.",
    applies=has_run,
    accepting=Accepting(rebase.one_task),
    judge=each_task(judge),
)
