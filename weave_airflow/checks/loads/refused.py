from dataclasses import asdict

from weave_airflow.checks.loads.last_load import each_result, is_load
from weave_airflow.checks.rule import TaskRule
from weave_airflow.loads.sentences import refusal
from weave_airflow.loads.terms import waiver_for
from weave_airflow.model.load import LoadResult
from weave_airflow.model.snapshot import Task
from weave_airflow.model.verdict import Problem


def judge(result: LoadResult, task: Task, load: str) -> Problem | None:
    breaches = () if result.waived else result.breaches
    if not (breaches or result.conflicts):
        return None
    details = {
        "breaches": [asdict(breach) for breach in breaches],
        "conflicts": list(result.conflicts),
        "waiver": waiver_for(task.task_id) if breaches else None,
    }
    return Problem(f"{load} was refused, and changed nothing. {refusal(result, task.task_id)}", (), details=details)


RULE = TaskRule(
    id="loads.refused",
    title="Load refused by a limit or key",
    checks="That the last attempt of a [guarded load](loads.md) was within its limits and broke no unique key. The "
    "finding gives the proposed change against the limit, and the run conf that waives it.",
    leaves_out="Dry runs, and a change that a waiver let through. A refusal for rejects alone is `loads.rejects`.",
    advice="Find out why the source changed so much. If the change is meant, trigger the DAG with the waiver.",
    applies=is_load,
    judge=each_result(judge),
)
