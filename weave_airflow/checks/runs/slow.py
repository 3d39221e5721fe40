from collections.abc import Sequence
from datetime import timedelta
from statistics import fmean

from weave_airflow.analysis.baseline import MIN_BASELINE, Baseline, Point, why_a_rise_is_ordinary, without_far_outliers
from weave_airflow.checks.rule import DagRule
from weave_airflow.checks.runs.no_runs import no_runs
from weave_airflow.model.snapshot import LONG_DAYS, RECENT_DAYS, Context, Dag, Ending, Run
from weave_airflow.model.verdict import Clean, Confidence, Problem, Unchecked, Verdict
from weave_airflow.model.wording import count, duration, moment

MIN_SECONDS = 1.0


def judge(dag: Dag, context: Context) -> Verdict:
    runs = dag.recent_runs(context.now, backfills=False)
    if not runs:
        if dag.recent_runs(context.now):
            return Unchecked(f"its only runs in the last {RECENT_DAYS} days were backfills")
        return no_runs(dag, context)
    latest = runs[0]
    if latest.ending is not Ending.SUCCEEDED:
        how = "failed" if latest.ending is Ending.FAILED else "was marked a success by hand"
        return Unchecked(f"its last run {how}, so that run's time says nothing")
    if not latest.task_seconds:
        return Unchecked("its last run recorded no task times")
    previous = [run for run in runs[1:] if _is_timed(run)]
    if len(previous) < MIN_BASELINE:
        had = count(len(previous), "finished run") if previous else "no finished run"
        return Unchecked(
            f"it has had {had} before its last, and a baseline needs {MIN_BASELINE}", evidence={"runs": len(previous)}
        )

    seconds = [run.seconds for run in previous]
    usual = Baseline.of(seconds)
    hidden_by_a_spike = not usual.is_above(latest.seconds, MIN_SECONDS)
    if hidden_by_a_spike:
        kept = without_far_outliers(seconds)
        previous, usual = [run for run in previous if run.seconds in kept], Baseline.of(kept)
        if not usual.is_above(latest.seconds, MIN_SECONDS):
            return Clean()
    since = context.now - timedelta(days=LONG_DAYS)
    history = [
        Point(run.due_at, run.seconds) for run in dag.runs if _is_timed(run) and since <= run.ended_at < latest.ended_at
    ]
    ordinary = why_a_rise_is_ordinary(Point(latest.due_at, latest.seconds), seconds, history)
    if ordinary and hidden_by_a_spike:
        return Clean()
    return _slow(latest, previous, usual, ordinary)


def _is_timed(run: Run) -> bool:
    return run.ending is Ending.SUCCEEDED and not run.backfill and bool(run.task_seconds)


def _slow(latest: Run, previous: Sequence[Run], usual: Baseline, ordinary: str | None) -> Problem:
    usual_seconds = {task: fmean(run.task_seconds.get(task, 0.0) for run in previous) for task in latest.task_seconds}
    slowest = max(sorted(usual_seconds), key=lambda task: latest.task_seconds[task] - usual_seconds[task])
    text = (
        f"Its tasks took {duration(latest.seconds)} between them in the run that ended on {moment(latest.ended_at)}, "
        f"against an average of {duration(usual.mean)} over {usual.size} earlier runs. "
        f'"{slowest}" slowed most, from {duration(usual_seconds[slowest])} to {duration(latest.task_seconds[slowest])}.'
    )
    if ordinary:
        text += f" Confidence is low: {ordinary}."
    evidence = {
        "run_id": latest.run_id,
        "seconds": round(latest.seconds, 3),
        "mean": round(usual.mean, 3),
        "deviation": round(usual.deviation, 3),
        "runs": usual.size,
        "slowest_task": slowest,
    }
    return Problem(text, (latest.key,), evidence, Confidence.LOW if ordinary else Confidence.HIGH)


RULE = DagRule(
    id="runs.slow",
    title="Run slower than usual",
    checks="The task times of the latest run, added up, against the finished runs before it. It is slow when it is "
    "more than two standard deviations over their average, and at least 5% and one second over. It is also slow, with "
    "high confidence only, when a rare spike in the history is all that hides it. The finding names the task that "
    "slowed most. Confidence is low when the time is inside a Student-t prediction interval (p = 0.002, far outliers "
    "left out), or is like the times on the same weekday, hour or point of the month in up to 100 runs of the last "
    "100 days.",
    leaves_out="A baseline needs four finished runs. Backfills, failed runs, and runs that were stopped or marked by "
    "hand are in no baseline. A faster run is not reported. Time in the queue is not counted, nor are a task's "
    "earlier tries. Tasks that run side by side add up to more than the clock showed.",
    advice="Compare the named task's log with an earlier run's: look for more input, a lock or a slow service.",
    judge=judge,
)
