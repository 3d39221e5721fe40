"""The loads family, on histories that a scheduler would take long to make. e2e/test_loads.py has real ones."""

from dataclasses import replace

import pytest

from tests.support.values import NOW, dag_with, run
from weave_airflow.checks.engine import judge
from weave_airflow.checks.loads import LOADS
from weave_airflow.loads.health import health_of
from weave_airflow.model.definition import TaskDefinition
from weave_airflow.model.finding import Answer
from weave_airflow.model.load import Breach, Change, Instance, LoadResult, TaskOutcome
from weave_airflow.model.snapshot import Context, Ending, Task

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


def said(dag, answer=Answer.PROBLEM):
    findings = judge(LOADS, dag, Context(NOW), NOW).findings
    return {(each.rule, each.task_id): each for each in findings if each.answer is answer}


@pytest.mark.parametrize(
    ("runs", "states", "problems"),
    [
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
    ],
)
def test_what_a_history_leaves_of_two_loads(runs, states, problems):
    dag = estate(*runs)
    assert [health_of(task, dag, NOW).state for task in TASKS[1:]] == states.split()
    assert {rule for rule, _ in said(dag)} == {f"loads.{name}" for name in problems}


@pytest.mark.parametrize("raw", ["succeeded", "failed", "not_selected"])
def test_a_load_that_left_no_account_is_clean_by_no_rule(raw):
    unchecked = {rule for rule, task_id in said(estate((raw, CHANGED)), Answer.UNCHECKED) if task_id == "raw"}
    assert unchecked == {"loads.rejects", "loads.refused", "loads.stale"}


def test_a_refusal_gives_the_change_against_its_limit_and_the_waiver():
    finding = said(estate((CHANGED, TOO_MANY)))["loads.refused", "mart"]
    assert "delete 60 of 100 rows (60%, over the limit of 5%)" in finding.text
    assert finding.evidence["waiver"] == {"ignore_stability_threshold": ["mart"]}


def test_a_task_that_ran_after_a_failure_is_among_those_to_run_again():
    evidence = said(estate(("failed", SAME)))["loads.partial", None].evidence
    assert (evidence["failed"], evidence["unchanged"], evidence["rerun"]) == (["raw"], ["mart"], ["raw", "mart"])
