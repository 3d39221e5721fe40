"""What docs/architecture.md says of the code's shape, where import-linter and ruff cannot hold it."""

import ast
from collections import Counter

from tests.support.homes import ROOT
from weave_airflow.checks.catalogue import RULES
from weave_airflow.engines.registry import engines

PACKAGE = ROOT / "weave_airflow"
FILES = sorted(PACKAGE.rglob("*.py"))


def compared_outside(names, *homes):
    """Each place where code outside those folders compares something with one of the names."""
    return [
        f"{file.relative_to(PACKAGE)}:{node.lineno}"
        for file in FILES
        if not any(file.is_relative_to(PACKAGE / home) for home in (*homes, "db/migrations"))
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Compare)
        and any(isinstance(part, ast.Constant) and part.value in names for part in ast.walk(node))
    ]


def test_no_folder_has_more_than_twenty_files():
    assert max(Counter(file.parent for file in FILES).values()) <= 20


def test_only_an_engine_asks_which_engine_it_is():
    assert compared_outside(engines(), "engines") == []
    assert compared_outside(engines()) != []


def test_only_a_rule_names_a_rule():
    assert compared_outside(RULES, "checks") == []
    assert compared_outside(RULES) != []
