from weave_airflow.checks.data.dbt import last_results, what_it_skipped
from weave_airflow.checks.rule import TaskRule
from weave_airflow.model.dbt import Trouble
from weave_airflow.model.snapshot import Context, Dag, Run, Task
from weave_airflow.model.verdict import About, Confidence, Problem, Unchecked, Verdict, verdict_of
from weave_airflow.model.wording import count, moment, quoted

_ENDINGS = {"fail": "failed", "warn": "warned", "error": "could not run"}


def judge(task: Task, dag: Dag, context: Context) -> Verdict:
    if isinstance(found := last_results(task, dag, context), Unchecked):
        return found
    run, results = found
    skipped = f"dbt skipped {count(results.skipped_tests, 'test')}" if results.skipped_tests else None
    reason = results.incomplete_reason or skipped or (None if results.tests else "dbt ran no test in its last run")
    problems = [_problem(trouble, run) for trouble in results.troubles if trouble.is_test]
    return verdict_of([*problems, *([Unchecked(reason)] if reason else [])])


def _problem(trouble: Trouble, run: Run) -> Problem:
    of = f" of {quoted(trouble.tables)}" if trouble.tables else ""
    rows = "" if trouble.rows is None else f" on {count(trouble.rows, 'row')}"
    return Problem(
        f'The dbt test "{trouble.name}"{of} {_ENDINGS[trouble.status]}{rows} in the run that ended on '
        f"{moment(run.ended_at)}.{what_it_skipped(trouble)}",
        (trouble.unique_id, trouble.status),
        About(table=next(iter(trouble.tables), None), column=trouble.column),
        {"test": trouble.name, "status": trouble.status, "rows": trouble.rows, "skipped": list(trouble.skipped)},
        Confidence.LOW if trouble.status == "warn" else Confidence.HIGH,
    )


RULE = TaskRule(
    id="dbt.test",
    title="dbt test failed or warned",
    checks="Each dbt test that the task ran in its DAG's last run. One that failed, warned or could not run is a "
    "finding of its own, with the rows that it found and the models that dbt skipped for it. A warning has low "
    "confidence. The finding keeps its id for as long as the test ends in the same way.",
    leaves_out="The rows themselves and dbt's messages, which may quote them; the count, for a table in "
    "`restricted_tables`; source freshness. Tests that dbt skipped are unchecked.",
    advice="Run `dbt test --select NAME --store-failures` to see the rows.",
    applies=lambda task: bool(task.dbt and (task.dbt.tests or task.dbt.skipped_tests or task.dbt.incomplete_reason)),
    judge=judge,
)
