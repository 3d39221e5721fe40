from weave_airflow.checks.loads.last_load import each_result, is_load
from weave_airflow.checks.rule import TaskRule
from weave_airflow.loads import sentences
from weave_airflow.model.load import LoadResult
from weave_airflow.model.snapshot import Task
from weave_airflow.model.verdict import Problem


def judge(result: LoadResult, task: Task, load: str) -> Problem | None:
    if not result.rejects:
        return None
    if result.applies:
        then = "The rest was published" + (", and its bookmark stayed where it was." if result.unit == "row" else ".")
    else:
        then = (
            "It was refused, and changed nothing."
            if result.tolerant
            else "It is not fault-tolerant, so it changed nothing."
        )
    text = f'{load} rejected {sentences.rejects(result)}. {then} The rejects are in "{result.rejects_in}".'
    details = {"rejects": dict(result.rejects), "rejects_in": result.rejects_in, "published": result.applies}
    return Problem(text, (), details=details)


RULE = TaskRule(
    id="loads.rejects",
    title="Load rejected some input",
    checks="That the last attempt of a [guarded load](loads.md) rejected no row or file, whether or not it went on to "
    "publish the rest. The finding counts the rejects by reason, and says where they are kept.",
    leaves_out="Dry runs. A load that failed before it had looked at its input is unchecked.",
    advice="Read the rejects, fix the source, and load again.",
    applies=is_load,
    judge=each_result(judge),
)
