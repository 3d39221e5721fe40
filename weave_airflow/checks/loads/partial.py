import json
from collections.abc import Collection

from weave_airflow.checks.rule import DagRule
from weave_airflow.checks.runs.no_runs import no_runs
from weave_airflow.loads.health import Turn, is_dry
from weave_airflow.model.definition import TaskDefinition
from weave_airflow.model.graph import Graph
from weave_airflow.model.load import BROKEN, COMPLETED, HELD_BACK
from weave_airflow.model.snapshot import Context, Dag, Task
from weave_airflow.model.verdict import About, Clean, Problem, Unchecked, Verdict
from weave_airflow.model.wording import moment, quoted

_HEADINGS = {
    "changed": "Completed and changed data",
    "may_have_changed": "Completed and may have changed data",
    "unchanged": "Completed and changed nothing",
    "failed": "Failed",
    "invalid": "Could not be validated",
    "blocked": "Blocked",
    "never_scheduled": "Never scheduled",
}


def judge(dag: Dag, context: Context) -> Verdict:
    runs = dag.telling_runs(context.now)
    if not runs:
        return no_runs(dag, context)
    run = next((run for run in runs if not is_dry(run)), None)
    if run is None:
        return Unchecked("its recent runs were all dry runs")
    turns = {task_id: Turn(run, instances) for task_id, instances in sorted(run.instances.items())}
    unfinished = [task_id for task_id, turn in turns.items() if turn.outcome in (*BROKEN, *HELD_BACK)]
    if not unfinished:
        return Clean()
    graph = Graph(dag.tasks)
    lists: dict[str, list[str]] = {name: [] for name in _HEADINGS}
    for task_id, turn in turns.items():
        if effect := _effect(graph.tasks.get(task_id), turn):
            lists[effect].append(task_id)
    if not any(lists.values()):
        return Clean()
    for task_id in unfinished:
        lists[turns[task_id].outcome.value].append(task_id)
    rerun = _with_those_after(unfinished, turns, graph)
    how = (
        f", or trigger the DAG with the conf {json.dumps({'select': rerun})}"
        if run.governed and len(rerun) <= 5
        else ""
    )
    said = " ".join(f"{_HEADINGS[name]}: {quoted(tasks)}." for name, tasks in lists.items() if tasks)
    text = f"Its run that ended on {moment(run.ended_at)} was left half done. {said}"
    text += f" To finish it, clear {quoted(rerun)}{how}."
    return Problem(text, (run.key,), About(run.run_id), {**lists, "rerun": rerun})


def _effect(task: Task | None, turn: Turn) -> str | None:
    """What the task's completed instances did. None if there are none, or it is one that only waits or joins."""
    if not any(instance.outcome in COMPLETED for instance in turn.instances) or (
        task and task.definition == TaskDefinition()
    ):
        return None
    if turn.results and not turn.lacks_an_account:
        return "changed" if any(result.applies and result.change.size for result in turn.results) else "unchanged"
    return "changed" if task and task.writes_data else "may_have_changed"


def _with_those_after(unfinished: Collection[str], turns: dict[str, Turn], graph: Graph) -> list[str]:
    """A task that ran after a failure read what the failure left."""
    known = [task_id for task_id in unfinished if task_id in graph.tasks]
    return [
        task_id
        for task_id in graph.order
        if task_id in unfinished
        or (
            task_id in turns
            and _effect(graph.tasks[task_id], turns[task_id])
            and any(graph.precedes(earlier, task_id) for earlier in known)
        )
    ] or list(unfinished)


RULE = DagRule(
    id="loads.partial",
    title="Run left half done",
    checks="The latest run of any DAG, when some of its tasks completed and others did not. The finding lists what "
    "completed and changed data, what failed or could not be validated, what was blocked, what was never scheduled, "
    "and what to run again.",
    leaves_out="A run in which nothing completed but sensors and empty tasks, which `runs.failed` covers. Stopped runs "
    "and dry runs. A task that failed may have changed data too, unless it is a guarded load.",
    advice="Fix the first failure, then clear the tasks that the finding names. Completed work is not undone.",
    applies=lambda dag: bool(dag.runs),
    judge=judge,
)
