from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.rules import DOCS, dag_rule, task_rule
from tests.support.values import NOW
from weave_airflow.checks.engine import judge
from weave_airflow.checks.rule import Family, TaskRule
from weave_airflow.findings.report.build import build_report
from weave_airflow.model.finding import WHOLE_DAG, stable_id
from weave_airflow.model.snapshot import Context, Dag, Task
from weave_airflow.model.verdict import Clean, Problem, Several, Unchecked

DAG = Dag("sales", (Task("load"), Task("report")))


def outcome_of(*rules, dag=DAG):
    return judge(Family("test", "tests", rules), dag, Context(NOW), NOW)


def test_a_crashed_rule_is_unchecked_and_the_others_go_on():
    outcome = outcome_of(dag_rule("a", KeyError("hunter2")), dag_rule("b", Problem("Wrong.", ("x",))))
    assert [(f.rule, f.answer, f.text) for f in outcome.findings] == [
        ("a", "unchecked", "the check crashed (KeyError)"),
        ("b", "problem", "Wrong."),
    ]
    assert "hunter2" not in repr(outcome)


@pytest.mark.parametrize("verdict", [None, [], True, TimeoutError()])
def test_a_rule_that_says_nothing_or_times_out_is_not_a_pass(verdict):
    outcome = outcome_of(dag_rule("a", verdict))
    assert outcome.unchecked == {WHOLE_DAG}
    assert outcome.findings[0].interrupted


def test_a_crash_in_deciding_whether_a_rule_applies_is_unchecked():
    rule = TaskRule(id="a", applies=lambda task: 1 / 0, judge=lambda task, dag, context: Clean(), **DOCS)
    assert outcome_of(rule).unchecked == {"load", "report"}


def test_airflows_own_task_timeout_is_not_swallowed():
    from airflow.sdk.exceptions import AirflowTaskTimeout

    with pytest.raises(AirflowTaskTimeout):
        outcome_of(dag_rule("a", AirflowTaskTimeout()))


def test_an_unreadable_definition_leaves_every_rule_unchecked():
    outcome = outcome_of(dag_rule("a", Clean()), dag_rule("b", Clean()), dag=Dag("sales", unreadable=True))
    assert [(f.rule, f.answer) for f in outcome.findings] == [("a", "unchecked"), ("b", "unchecked")]


def test_an_id_follows_what_is_wrong_and_not_the_wording():
    def id_of(text, key, task="load"):
        return outcome_of(task_rule("a", {task: Problem(text, key)})).findings[0].id

    assert id_of("One way.", ("amount",)) == id_of("Another way.", ("amount",))
    assert len({id_of("", ("amount",)), id_of("", ("rate",)), id_of("", ("amount",), "report")}) == 3
    assert id_of("", ("a", "b")) != id_of("", ("ab",))


def test_the_recipe_of_ids_is_fixed_because_read_marks_are_stored_under_them():
    # printf '["runs.failed", "sales", null, "problem", "x"]' | sha256sum
    assert stable_id("runs.failed", "sales", None, "problem", "x") == "55072a8d9a66dd63"


VERDICTS = {
    "clean": Clean(),
    "problem": Problem("Wrong.", ("x",)),
    "unchecked": Unchecked("why"),
    "partly": Several((Problem("Wrong.", ("x",)), Unchecked("why"))),
    "crash": ValueError(),
}


@given(st.lists(st.dictionaries(st.sampled_from("abcde"), st.sampled_from(sorted(VERDICTS))), min_size=1, max_size=4))
def test_every_subject_is_counted_once_whatever_the_rules_say(plans):
    rules = tuple(task_rule(f"r{n}", {task: VERDICTS[v] for task, v in plan.items()}) for n, plan in enumerate(plans))
    family, dag = Family("test", "tests", rules), Dag("sales", tuple(map(Task, "abcde")))
    report = build_report(
        project="p",
        now=NOW,
        task_ids={"sales": dag.task_ids},
        outcomes=[judge(family, dag, Context(NOW), NOW)],
        families=[family],
        overdue_after=timedelta(hours=1),
    )
    heard = [{plan[task] for plan in plans if task in plan} for task in "abcde"]
    assert report.tasks.no_rule == sum(not words for words in heard)
    assert report.tasks.checked == sum(bool(words) and words <= {"clean", "problem"} for words in heard)
    assert (report.tasks.total, report.dags.no_rule) == (5, 1)
    assert report.problems == sum(word in ("problem", "partly") for plan in plans for word in plan.values())
