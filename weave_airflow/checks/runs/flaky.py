from collections.abc import Sequence

from weave_airflow.checks.baseline import MIN_BASELINE
from weave_airflow.checks.rule import Accepting, DagRule
from weave_airflow.checks.runs.each_task import each_task, has_run, succeeded
from weave_airflow.model.snapshot import Dag, Run
from weave_airflow.model.verdict import Problem

LATEST_RUNS = 5
FEWEST_RETRIED = 2
CHANCE, SMALL_CHANCE = 0.1, 0.03


def judge(task_id: str, runs: Sequence[Run], dag: Dag) -> Problem | None:
    if sum(task_id in run.retried_tasks for run in runs) < FEWEST_RETRIED:
        return None
    from scipy.stats import fisher_exact  # slow to import

    passed = (run for run in dag.runs if run.ended_at <= runs[0].ended_at and succeeded(task_id, run))
    retried = [task_id in run.retried_tasks for run in passed]
    size = min(LATEST_RUNS, len(retried) - MIN_BASELINE)
    latest, earlier = retried[: max(size, 0)], retried[size:]
    now, was = sum(latest), sum(earlier)
    if now < FEWEST_RETRIED:
        return None
    chance = fisher_exact([[now, size - now], [was, len(earlier) - was]], alternative="greater").pvalue
    if chance > CHANCE:
        return None
    before = f"{was or 'none'} of the {len(earlier)} before"
    text = f"It passed only on a retry in {now} of its last {size} runs, against {before}."
    return Problem(
        text,
        (),
        details={"retried": now, "runs": size, "retried_before": was, "runs_before": len(earlier)},
        task_id=task_id,
    ).doubted("with so few runs, chance could explain it" if chance > SMALL_CHANCE else None)


RULE = DagRule(
    id="runs.flaky",
    title="Task passes only on retries",
    checks="How many of each task's last five successes took a retry, against all its earlier ones of the last 100 "
    "days. It is reported when at least two did, and chance would give that less than once in 10 (Fisher's test); with "
    "high confidence, less than three times in 100.",
    leaves_out="A task that has always needed retries as often; one that failed in the end, which `runs.failed` names; "
    "a run in which tasks were cleared by hand.",
    advice="Read the logs of its first tries. What fails them will fail the last one too some day.",
    applies=has_run,
    accepting=Accepting(covers=lambda found, old: found.details["retried"] <= old.details["retried"]),
    judge=each_task(judge),
)
