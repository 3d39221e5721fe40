from dataclasses import replace
from importlib import import_module

import pytest

from weave_airflow.checks.catalogue import FAMILIES, RULES
from weave_airflow.checks.engine import judge
from weave_airflow.model.snapshot import Context, Dag

CASES = [case for family in FAMILIES for case in import_module(f"tests.checks.cases.{family}").CASES]


def findings(case, project):
    if isinstance(case.given, Dag):
        rules = tuple(RULES[rule] for rule in case.rules.split())
        context = Context(case.now, namespaces=case.namespaces or {})
        return judge(replace(FAMILIES["runs"], rules=rules), case.given, context, case.now).findings
    for dag_id, body in case.given.items():
        project.write(body, dag_id)
    return [finding for finding in project.report(offline=True).findings if finding.rule in case.rules.split()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.rules.split()[0]} {case.name}".strip())
def test_a_rule_says_what_its_case_expects(case, project):
    found = [finding for finding in findings(case, project) if finding.answer == "problem" or not case.only_problems]
    assert sorted(map(case.reads, found)) == sorted(case.expected)
    assert len({finding.id for finding in found}) == len(found)


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_has_cases_that_differ(rule):
    assert len({repr(case.expected) for case in CASES if rule in case.rules.split()}) > 1
