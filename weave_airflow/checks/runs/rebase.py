"""A DAG's history as if its tasks had always been as slow as an accepted finding says."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from statistics import median

from weave_airflow.model.finding import Finding
from weave_airflow.model.snapshot import Dag, Run


def one_task(dag: Dag, accepted: Finding) -> Dag:
    times = accepted.details["usual_seconds"], accepted.details["seconds"]
    return _slowed(dag, accepted, {accepted.task_id or "": times})


def every_task(dag: Dag, accepted: Finding) -> Dag:
    run = next((run for run in dag.runs if run.run_id == accepted.about.run_id), None)
    earlier = [each for each in dag.runs if run and each.ended_at < run.ended_at]
    times = {
        task_id: (median(before), seconds)
        for task_id, seconds in (run.task_seconds.items() if run else ())
        if (before := [each.task_seconds[task_id] for each in earlier if task_id in each.task_seconds])
    }
    return _slowed(dag, accepted, times)


def _slowed(dag: Dag, accepted: Finding, times: Mapping[str, tuple[float, float]]) -> Dag:
    """Takes each task's usual and accepted time. One that is nearer the second stays, so no time is moved twice."""

    def moved(task_id: str, seconds: float) -> float:
        was, now = times.get(task_id, (0, 0))
        return seconds + now - was if was < now and seconds < (was + now) / 2 else seconds

    def run_of(run: Run) -> Run:
        if (until := accepted.happened_at or accepted.last_seen) is None or run.ended_at >= until:
            return run
        return replace(run, task_seconds={task_id: moved(task_id, each) for task_id, each in run.task_seconds.items()})

    return replace(dag, runs=tuple(map(run_of, dag.runs)))
