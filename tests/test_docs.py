import re

import pytest

from docs.generate import PAGES
from tests.support.homes import ROOT
from weave_airflow.checks.catalogue import FAMILIES
from weave_airflow.cli.main import COMMANDS
from weave_airflow.operators import CHECK_OPERATORS
from weave_airflow.sensors import ScheduleSensor


@pytest.mark.parametrize("name", PAGES)
def test_the_generated_pages_match_the_code(name):
    assert (ROOT / "docs" / name).read_text() == PAGES[name](), "run `make docs`"


def test_every_command_and_flag_is_in_the_public_interface():
    page = (ROOT / "docs" / "interface.md").read_text()
    for command in COMMANDS:
        [usage] = re.findall(rf"^\| `weave {command.name}\b.*?`", page, re.MULTILINE)
        assert [flag for flag in command.arguments if flag.startswith("--") and flag not in f"{usage} --format"] == []


def test_every_family_has_an_operator():
    assert [operator.family for operator in (*CHECK_OPERATORS, ScheduleSensor)] == list(FAMILIES)
