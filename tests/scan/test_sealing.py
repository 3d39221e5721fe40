"""What a scan leaves where any reader of the `weave` DAG can see it."""

import logging
import random
from base64 import urlsafe_b64decode

import pytest
import structlog
from airflow.sdk.exceptions import AirflowTaskTimeout
from hypothesis import given
from hypothesis import strategies as st

from weave_airflow.operators.own import OwnOperator, ScanError, discreet
from weave_airflow.scan.client import ServerError
from weave_airflow.scan.sealing import Seal, new_key

SEAL = Seal(new_key())


@given(st.lists(st.text()))
def test_what_is_sealed_opens_whole(names):
    assert SEAL.open(SEAL.close(names, list[str]), list[str]) == names


def test_a_sealed_value_shows_neither_its_text_nor_how_much_it_holds():
    dice = random.Random(1)
    sealed = [SEAL.close([f"payroll {dice.random()}" for _ in range(many)], list[str]) for many in (0, 1, 500, 5000)]
    assert not any(b"payroll" in urlsafe_b64decode(each) for each in sealed)
    assert len(sealed[0]) == len(sealed[1]) == len(sealed[2]) < len(sealed[3])
    assert len(SEAL.open(sealed[3], list[str])) == 5000


def test_nothing_else_opens():
    sealed = SEAL.close(["a"], list[str])
    others = [None, '["a"]', ["a"], "é", sealed[:-9], Seal(new_key()).close(["a"], list[str]), SEAL.close(1, int)]
    assert [SEAL.open(other, list[str]) for other in others] == [None] * len(others)


class Failing(OwnOperator):
    @discreet
    def execute(self, context):
        print("payroll")
        logging.getLogger("a.hook").error("payroll")
        structlog.get_logger("task").error("payroll")
        self.remarks.append("Half done.")
        try:
            {}["payroll"]
        except KeyError as error:
            raise context["error"] from error


@pytest.mark.parametrize(
    ("raised", "told", "text"),
    [
        (ValueError("payroll"), ScanError, "ValueError at "),
        (ServerError("Check api_url."), ServerError, "Check api_url."),
        (AirflowTaskTimeout("Timeout"), AirflowTaskTimeout, "Timeout"),
    ],
)
def test_a_scans_task_logs_nothing_of_other_dags_even_as_it_dies(capfd, caplog, raised, told, text):
    with pytest.raises(told, match=text) as caught:
        Failing(task_id="check").execute({"error": raised})
    assert (caught.value.__cause__, caught.value.__context__) == (None, None)
    logged = "".join(capfd.readouterr()) + caplog.text
    assert "Half done." in logged
    assert "payroll" not in logged + str(caught.value)
