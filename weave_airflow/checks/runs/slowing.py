from collections.abc import Sequence
from statistics import median

from weave_airflow.checks.baseline import MIN_BASELINE, Point, chart, is_material, without_far_outliers
from weave_airflow.checks.rule import Accepting, DagRule
from weave_airflow.checks.runs import rebase
from weave_airflow.checks.runs.each_task import MIN_SECONDS, MIN_SHARE, each_task, has_run, seconds_of, succeeded, times
from weave_airflow.model.snapshot import Dag, Run
from weave_airflow.model.verdict import Problem
from weave_airflow.model.wording import duration, moment

LASTING_RUNS = 3
# The chance that steady times fall in such an order.
CHANCE = 0.005


def judge(task_id: str, runs: Sequence[Run], dag: Dag) -> Problem | None:
    values = seconds_of(task_id, runs)
    if len(values) < MIN_BASELINE + LASTING_RUNS or not any(succeeded(task_id, run) for run in runs[:LASTING_RUNS]):
        return None
    now, lowest = median(values[:LASTING_RUNS]), min(values[:LASTING_RUNS])
    if now < min(values) + MIN_SECONDS:
        return None
    points = times(task_id, runs)
    # The oldest runs, so that a slow climb is not its own baseline.
    old = points[-max(MIN_BASELINE, len(points) // 3) :]
    was = median(point.value for point in old)
    if not is_material(lowest - was, was, MIN_SECONDS, MIN_SHARE) or _is_a_season(points, dag, task_id, lowest, was):
        return None
    slower = next(
        place for place, value in enumerate([*values, was]) if not is_material(value - was, was, 0, MIN_SHARE)
    )
    before = without_far_outliers(values[slower:] or values[-MIN_BASELINE:])
    is_a_step = lowest - max(before) > max(before) - min(before)
    if not is_a_step and _chance_of_order(values) > CHANCE:
        return None
    return Problem(
        f"It has slowed, from about {duration(was)} around {moment(old[len(old) // 2].at)} "
        f"to about {duration(now)} in its last {LASTING_RUNS} runs.",
        (),
        details={"seconds": round(now, 3), "usual_seconds": round(was, 3), "runs": len(points)}
        | chart(points[0], points[1:], MIN_SECONDS)
        | {"usual": chart(points[0], old, MIN_SECONDS, MIN_SHARE)["usual"]},
        task_id=task_id,
    )


def _chance_of_order(newest_first: Sequence[float]) -> float:
    from scipy.stats import kendalltau  # slow to import

    return float(kendalltau(range(len(newest_first)), newest_first, alternative="less").pvalue)


def _is_a_season(points: Sequence[Point], dag: Dag, task_id: str, lowest: float, was: float) -> bool:
    """It was as slow at this hour of the day before, on this day of last week, or at this point of last month."""
    latest, middle = points[0].at, (lowest + was) / 2
    history = times(task_id, dag.runs)
    for days in (1, 7, 30.4):
        older = [point for point in history if (latest - point.at).total_seconds() >= (days - days / 24) * 86_400]
        has_recovered = bool(older) and any(
            older[0].at < point.at < latest and point.value < middle for point in history
        )
        if has_recovered and older[0].value > middle:
            return True
    return False


RULE = DagRule(
    id="runs.slowing",
    title="Task has slowed for good",
    checks="Each task's last three times against the oldest third of its recent ones. All three must be at least 25% "
    "and three seconds over, and the rise must be a clear step, or a climb that chance would give less than once in "
    "200 (Kendall's test). The finding keeps its id while the rise lasts.",
    leaves_out="A rise needs seven runs to show. One that came and went a day, a week or a month earlier is taken for "
    "a season. The finding ends once the slower times fill the recent runs.",
    advice="Look for a table that has outgrown its query, a missing index, or a change made at that time.",
    applies=has_run,
    accepting=Accepting(rebase.one_task, lambda found, old: found.details["seconds"] <= old.details["seconds"]),
    judge=each_task(judge),
)
