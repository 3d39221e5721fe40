from dataclasses import replace

from tests.checks.cases import Case
from tests.support.values import dag_with, run
from weave_airflow.checks.loads import LOADS
from weave_airflow.model.definition import TaskDefinition
from weave_airflow.model.load import Breach, Change, Instance, LoadResult, TaskOutcome
from weave_airflow.model.snapshot import Ending, Task

LOAD = TaskDefinition(is_load=True)
TASKS = (Task("start", ("raw",)), Task("raw", ("mart",), definition=LOAD), Task("mart", definition=LOAD))
CHANGED = LoadResult("t", "row", Change(100, inserts=1))
SAME = LoadResult("t", "row", Change(100))
REJECTING = replace(CHANGED, rejects={"null_column": 2}, rejects_in="t_rejects", tolerant=True)
TOO_MANY = LoadResult("t", "row", Change(100, deletes=60), breaches=(Breach("delete", 60, 5),))
DRY = replace(TOO_MANY, dry_run=True)


def instance(given):
    if isinstance(given, str):
        return Instance(TaskOutcome(given))
    return Instance(TaskOutcome.FAILED if given.refused and not given.dry_run else TaskOutcome.SUCCEEDED, load=given)


def estate(*runs):
    """Each run, oldest first, says what became of "raw" and of "mart"."""
    made = []
    for raw, mart in runs:
        instances = {"start": (instance("succeeded"),), "raw": (instance(raw),), "mart": (instance(mart),)}
        broke = any(its[0].outcome in ("failed", "invalid") for its in instances.values())
        made.append(run(Ending.FAILED if broke else Ending.SUCCEEDED, instances=instances))
    return replace(dag_with(*made), tasks=TASKS)


# Runs, the health of "raw" and of "mart", and the rules that find a problem.
HISTORIES = [
    ([(CHANGED, CHANGED)], "established established", set()),
    ([(REJECTING, CHANGED)], "established established", {"rejects"}),
    ([(REJECTING, CHANGED), (CHANGED, SAME)], "established established", set()),
    ([(replace(REJECTING, tolerant=False), "blocked")], "failed stale", {"rejects", "stale"}),
    ([(CHANGED, CHANGED), (TOO_MANY, "blocked")], "failed stale", {"refused", "stale"}),
    ([(replace(TOO_MANY, waived=True), CHANGED)], "established established", set()),
    ([(CHANGED, "invalid")], "established failed", {"partial"}),
    ([("failed", CHANGED)], "failed stale", {"partial", "stale"}),
    ([(CHANGED, CHANGED), (CHANGED, "not_selected")], "established stale", {"stale"}),
    ([(CHANGED, CHANGED), (SAME, "not_selected")], "established established", set()),
    ([(CHANGED, CHANGED), (CHANGED, "skipped")], "established established", set()),
    ([(CHANGED, "never_scheduled"), ("not_selected", CHANGED)], "established established", set()),
    ([(CHANGED, TOO_MANY), ("not_selected", "not_selected")], "established failed", {"refused"}),
    ([(CHANGED, CHANGED), (DRY, DRY)], "established established", set()),
    ([(CHANGED, TOO_MANY), (DRY, DRY)], "established failed", {"refused", "partial"}),
    ([], "unchecked unchecked", set()),
]

CASES = [
    Case(
        rule.id,
        estate(*runs),
        ["problem"] * (rule.id.removeprefix("loads.") in problems),
        lambda f: f.answer,
        only_problems=True,
    )
    for runs, _, problems in HISTORIES
    for rule in LOADS.rules
]
