"""The loads family, on histories that a scheduler would take long to make. e2e/test_loads.py has real ones."""

import pytest

from tests.checks.cases.loads import CHANGED, HISTORIES, SAME, TASKS, TOO_MANY, estate
from tests.support.values import NOW
from weave_airflow.checks.engine import judge
from weave_airflow.checks.loads import LOADS
from weave_airflow.loads.health import health_of
from weave_airflow.model.finding import Answer
from weave_airflow.model.snapshot import Context


def said(dag, answer=Answer.PROBLEM):
    findings = judge(LOADS, dag, Context(NOW), NOW).findings
    return {(each.rule, each.task_id): each for each in findings if each.answer is answer}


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


@pytest.mark.parametrize(("runs", "states"), [case[:2] for case in HISTORIES])
def test_what_a_history_leaves_of_two_loads(runs, states):
    assert [health_of(task, estate(*runs), NOW).state for task in TASKS[1:]] == states.split()
