"""What the rules that rest on a database's answers make of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from weave_airflow.model.analysis import ErrorKind, SqlError, Unverified
from weave_airflow.model.verdict import About, Problem, Unchecked, Verdict, verdict_of


def verdict_on(results: Sequence[SqlError | Unverified], problem: Callable[[SqlError], Problem]) -> Verdict:
    """Every error is a problem. Of what could not be verified one is told, and an interruption first."""
    unverified = sorted(
        (each for each in results if isinstance(each, Unverified)), key=lambda each: not each.interrupted
    )
    problems = [problem(each) for each in results if isinstance(each, SqlError)]
    return verdict_of([*problems, *(Unchecked(each.reason, each.interrupted) for each in unverified[:1])])


def what_is_missing(error: SqlError) -> About:
    return About(
        column=error.name if error.kind is ErrorKind.COLUMN else None,
        table=error.name if error.kind is ErrorKind.TABLE else None,
    )
