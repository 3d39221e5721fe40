from weave_airflow.checks.data.dbt import last_results, what_it_skipped
from weave_airflow.checks.rule import TaskRule
from weave_airflow.model.snapshot import Context, Dag, Task
from weave_airflow.model.verdict import About, Problem, Unchecked, Verdict, verdict_of
from weave_airflow.model.wording import moment


def judge(task: Task, dag: Dag, context: Context) -> Verdict:
    if isinstance(found := last_results(task, dag, context), Unchecked):
        return found
    run, results = found
    problems = [
        Problem(
            f'The dbt {each.kind} "{each.name}" failed in the run that ended on {moment(run.ended_at)}.'
            + what_it_skipped(each),
            (run.key, each.unique_id),
            About(run.run_id),
            {"node": each.name, "skipped": list(each.skipped)},
        )
        for each in results.troubles
        if not each.is_test
    ]
    return verdict_of([*problems, *([Unchecked(results.incomplete_reason)] if results.incomplete_reason else [])])


RULE = TaskRule(
    id="dbt.run",
    title="dbt model failed",
    checks="Each model, seed, snapshot and hook that the task's dbt commands ran in its DAG's last run. One that "
    "failed is named, with what dbt skipped for it. It is found also where the task hides dbt's exit status.",
    leaves_out="The database's message, which may quote a row. A project that does not parse leaves no results, and is "
    "unchecked.",
    advice="Read dbt's output in the task's log, fix the model, and run `dbt retry` or clear the task.",
    applies=lambda task: task.dbt is not None,
    judge=judge,
)
