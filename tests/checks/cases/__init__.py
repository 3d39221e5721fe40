"""One file for each family. `test_cases.py` runs what each lists in CASES."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from tests.support.values import NOW


def verdict(finding):
    return finding.confidence.value if finding.answer == "problem" else f"unchecked: {finding.text}"


@dataclass(frozen=True)
class Case:
    # Their ids, with spaces between.
    rules: str
    # A snapshot, or the bodies of DAG files by DAG id.
    given: object
    # How each finding of those rules reads, in any order.
    expected: list
    reads: Callable = verdict
    name: str = ""
    now: datetime = NOW
    only_problems: bool = False
    namespaces: dict | None = None
