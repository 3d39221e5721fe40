from itertools import takewhile

from weave_airflow.checks.rule import DagRule
from weave_airflow.checks.runs.no_runs import no_runs
from weave_airflow.checks.runs.unreached import with_connection
from weave_airflow.model.snapshot import RECENT_RUNS, Context, Dag, Ending
from weave_airflow.model.verdict import About, Clean, Problem, Verdict
from weave_airflow.model.wording import moment, quoted


def judge(dag: Dag, context: Context) -> Verdict:
    runs = dag.telling_runs(context.now)
    if not runs:
        return no_runs(dag, context)
    streak = list(takewhile(lambda run: run.ending is Ending.FAILED, runs))
    if not streak:
        return Clean()
    latest, first = streak[0], streak[-1]
    text = f"Its last run failed on {moment(latest.ended_at)}"
    if latest.failed_tasks:
        text += f", at the task{'s' if len(latest.failed_tasks) > 1 else ''} {quoted(latest.failed_tasks)}."
    else:
        text += ", though no task failed: it timed out, or none of its tasks could go on."
    if len(streak) > 1:
        earlier = (run for run in dag.runs if run.ended_at < first.ended_at and run.ending is not Ending.STOPPED)
        before = next(earlier, None)
        cut_short = len(streak) == RECENT_RUNS if before is None else before.ending is Ending.FAILED
        text += (
            f" That makes at least {len(streak)} in a row, since {moment(first.ended_at)} or earlier."
            if cut_short
            else f" That makes {len(streak)} in a row, since {moment(first.ended_at)}."
        )
    details = {"streak": len(streak), "since": first.ended_at.isoformat()}
    problem = Problem(text, (latest.key,), About(latest.run_id, latest.failed_tasks), details)
    return with_connection(problem, latest, latest.failed_tasks)


RULE = DagRule(
    id="runs.failed",
    title="Last run failed",
    checks="The DAG's latest run. If it failed, the finding gives the date, the failed tasks, and how many runs have "
    "failed in a row and since when. A run that timed out has failed. A failed backfill is reported, and a "
    "backfill that went well clears no other run's failure.",
    leaves_out="A stopped run neither starts, lengthens nor ends a streak. The streak is counted within the recent "
    "runs only.",
    advice="Mend what the failed task's log shows, and clear the task. The finding clears when a later run succeeds.",
    lists_downstream=True,
    is_failure=True,
    judge=judge,
)
