"""Rules that say what they are told to."""

from weave_airflow.checks.rule import DagRule, TaskRule

DOCS = {"title": "A rule", "checks": "", "leaves_out": "", "advice": ""}


def answer(verdict):
    if isinstance(verdict, BaseException):
        raise verdict
    return verdict


def dag_rule(rule_id, verdict):
    return DagRule(id=rule_id, judge=lambda dag, context: answer(verdict), **DOCS)


def task_rule(rule_id, verdicts):
    return TaskRule(
        id=rule_id,
        applies=lambda task: task.task_id in verdicts,
        judge=lambda task, dag, context: answer(verdicts[task.task_id]),
        **DOCS,
    )
