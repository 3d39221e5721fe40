"""The account that a guarded load gave of its last attempt."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, replace

from weave_airflow.loads.health import NO_ACCOUNT, NO_LOAD, latest, real_runs
from weave_airflow.model.load import BROKEN, COMPLETED, LoadResult
from weave_airflow.model.snapshot import Context, Dag, Task
from weave_airflow.model.verdict import About, Problem, Unchecked, Verdict, verdict_of
from weave_airflow.model.wording import moment


def is_load(task: Task) -> bool:
    return task.definition.is_load


def each_result(
    judge_result: Callable[[LoadResult, Task, str], Problem | None],
) -> Callable[[Task, Dag, Context], Verdict]:
    """`judge_result` is also given the words that name the load. A mapped task has a result for each instance."""

    def judge(task: Task, dag: Dag, context: Context) -> Verdict:
        turn = latest(task.task_id, real_runs(dag, context.now), (*COMPLETED, *BROKEN))
        if turn is None:
            return Unchecked(NO_LOAD)
        said: list[Problem | Unchecked] = []
        for number, result in enumerate(turn.results):
            if problem := judge_result(result, task, f'Its load of "{result.target}" on {moment(turn.at)}'):
                common = {"target": result.target, **asdict(result.change)}
                key = (turn.run.run_id, turn.at.isoformat(), str(number))
                said.append(
                    replace(problem, key=key, about=About(turn.run.run_id), details={**common, **problem.details})
                )
        if turn.lacks_an_account:
            said.append(Unchecked(NO_ACCOUNT))
        elif any(instance.load is None and instance.outcome in BROKEN for instance in turn.instances):
            said.append(Unchecked("its last load failed before it could say what it would change"))
        return verdict_of(said)

    return judge
