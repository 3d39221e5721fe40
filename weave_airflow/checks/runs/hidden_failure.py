from weave_airflow.checks.rule import DagRule
from weave_airflow.checks.runs.no_runs import no_runs
from weave_airflow.checks.runs.unreached import with_connection
from weave_airflow.model.snapshot import Context, Dag, Ending
from weave_airflow.model.verdict import About, Clean, Problem, Several, Verdict
from weave_airflow.model.wording import moment


def judge(dag: Dag, context: Context) -> Verdict:
    runs = dag.telling_runs(context.now)
    if not runs:
        return no_runs(dag, context)
    latest = runs[0]
    if latest.ending is Ending.FAILED or not latest.failed_tasks:
        return Clean()
    text = f"It failed in the run that ended on {moment(latest.ended_at)}, yet Airflow shows that run as a success."
    problems = {task: Problem(text, (latest.key,), About(latest.run_id), task_id=task) for task in latest.failed_tasks}
    return Several(tuple(with_connection(problem, latest, [task]) for task, problem in problems.items()))


RULE = DagRule(
    id="runs.hidden_failure",
    title="Failure hidden in a green run",
    checks="That no task failed in the DAG's latest run, when that run is green. Airflow colours a run by its last "
    'tasks alone, so a clean-up task with `trigger_rule="all_done"` hides any failure before it. Each failed task is '
    "its own finding.",
    leaves_out="A task that passed on a retry has not failed.",
    advice="Read the task's log. To have such a run fail, make the clean-up task a teardown.",
    lists_downstream=True,
    is_failure=True,
    hidden_by=lambda other, task_id, column: other.rule == "runs.failed",
    judge=judge,
)
