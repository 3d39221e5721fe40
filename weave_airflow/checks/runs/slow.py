from collections.abc import Sequence
from datetime import timedelta
from statistics import fmean

from weave_airflow.checks.baseline import MIN_BASELINE, Baseline, Point, chart, expect, is_material
from weave_airflow.checks.rule import Accepting, DagRule
from weave_airflow.checks.runs import rebase
from weave_airflow.checks.runs.no_runs import no_runs
from weave_airflow.model.snapshot import LONG_DAYS, RECENT_DAYS, Context, Dag, Ending, Run
from weave_airflow.model.verdict import About, Clean, Problem, Unchecked, Verdict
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
            f"it has had {had} before its last, and a baseline needs {MIN_BASELINE}", details={"runs": len(previous)}
        )

    usual = Baseline.of([run.seconds for run in previous])
    since = context.now - timedelta(days=LONG_DAYS)
    history = [run for run in dag.runs if _is_timed(run) and since <= run.ended_at < latest.ended_at]
    if latest.seconds < min(run.seconds for run in previous) + MIN_SECONDS:
        return Clean()
    expected = expect(_point(latest), [_point(run) for run in previous], [_point(run) for run in history])
    if latest.seconds > usual.mean and usual.is_unlike(latest.seconds, MIN_SECONDS):
        return _slow(latest, previous, usual, expected.ordinary)
    if expected.ordinary or not is_material(latest.seconds - expected.value, expected.value, MIN_SECONDS):
        return Clean()
    # Slower runs in the history hide it from two standard deviations, so it is told against the others.
    quicker = [run for run in previous if run.seconds < latest.seconds and run.seconds <= 2 * expected.value]
    if len(quicker) < 2:
        return Clean()
    return _slow(latest, quicker, Baseline.of([run.seconds for run in quicker]), None)


def _point(run: Run) -> Point:
    return Point(run.due_at, run.seconds)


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
    details = {
        "seconds": round(latest.seconds, 3),
        "mean": round(usual.mean, 3),
        "deviation": round(usual.deviation, 3),
        "runs": usual.size,
        "slowest_task": slowest,
        **chart(_point(latest), [_point(run) for run in previous], MIN_SECONDS),
    }
    return Problem(text, (latest.key,), About(latest.run_id), details).doubted(ordinary)


RULE = DagRule(
    id="runs.slow",
    title="Run slower than usual",
    checks="The task times of the latest run, added up, against the finished runs before it. It is slow when it is "
    "more than two standard deviations over their average, and at least 5% and one second over. It is also slow, with "
    "high confidence only, when slower runs in the history are all that hides it. The finding names the task that "
    "slowed most, and has a [confidence](reports.md#confidence).",
    leaves_out="A baseline needs four finished runs. Backfills, failed runs, and runs that were stopped or marked by "
    "hand are in no baseline. A faster run is not reported. Time in the queue is not counted, nor are a task's "
    "earlier tries and Weave's own measuring. Tasks that run side by side add up to more than the clock showed.",
    advice="Compare the named task's log with an earlier run's: look for more input, a lock or a slow service.",
    accepting=Accepting(rebase.every_task),
    judge=judge,
)
