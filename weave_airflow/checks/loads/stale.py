from weave_airflow.checks.loads.last_load import is_load
from weave_airflow.checks.rule import TaskRule
from weave_airflow.loads.health import State, health_of
from weave_airflow.model.snapshot import Context, Dag, Task
from weave_airflow.model.verdict import About, Clean, Problem, Unchecked, Verdict


def judge(task: Task, dag: Dag, context: Context) -> Verdict:
    health = health_of(task, dag, context.now)
    if health.state is State.ESTABLISHED:
        return Clean()
    if health.state is not State.STALE or health.turn is None:
        return Unchecked(health.why)
    about, details = About(health.turn.run.run_id), {"behind": list(health.behind)}
    return Problem(f"Its target is stale: {health.why}.", (health.why,), about, details)


RULE = TaskRule(
    id="loads.stale",
    title="Loaded data out of date",
    checks="That a [guarded load](loads.md) is not behind the rest of its DAG. It is stale if it was blocked or never "
    "scheduled since it last loaded, if a task upstream has changed data since then, or if it loaded from what a "
    "failed task upstream left.",
    leaves_out="Changes made by other DAGs or outside Airflow, and runs in which a branch skipped it. A load whose "
    "last attempt failed is unchecked here, and failed in `weave health`.",
    advice="Fix whatever held it back, and run it again.",
    applies=is_load,
    judge=judge,
)
